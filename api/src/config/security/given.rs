//! The security keys that are set, with their values.

use std::collections::BTreeMap;
use std::path::Path;

use kring_engine::security::{HIDDEN, Security, is_quotable_path};

use crate::config::dialect::Origin;
use crate::config::problem::Problem;
use crate::config::values::{self, EnumNames};

pub(super) const PROTOCOL: &str = "security.protocol";
pub(super) const MECHANISM: &str = "sasl.mechanism";
pub(super) const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
pub(super) const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";
pub(super) const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
pub(super) const CERTIFICATE_CHECK: &str = "enable.ssl.certificate.verification";

/// librdkafka's other names.
const ALIASES: [(&str, &str); 3] = [
    ("sasl.mechanisms", MECHANISM),
    ("sasl.oauthbearer.client.id", CLIENT_ID),
    ("sasl.oauthbearer.client.secret", CLIENT_SECRET),
];

/// Whether each has TLS, and whether it has SASL.
pub const PROTOCOLS: EnumNames<(bool, bool)> = &[
    ("PLAINTEXT", (false, false)),
    ("SSL", (true, false)),
    ("SASL_PLAINTEXT", (false, true)),
    ("SASL_SSL", (true, true)),
];

#[derive(Clone, Copy)]
pub enum ValueKind {
    /// Never printed.
    Secret,
    Path,
    /// The function checks the value, and gives its printed form.
    Checked(fn(&str) -> Result<String, Problem>),
    /// Has no effect in any login that kring has.
    Unused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecurityLayer {
    Tls,
    Sasl,
}

#[derive(Clone, Default)]
pub struct SecurityKeys {
    pub(super) given: BTreeMap<String, SecurityValue>,
    pub(super) replaced: Vec<String>,
    /// As a template leaves it when its variable is missing. Other clients refuse that.
    pub(super) has_empty_protocol: bool,
}

#[derive(Clone)]
pub(super) struct SecurityValue {
    pub kind: ValueKind,
    pub value: String,
    pub shown: String,
    pub origin: Origin,
    /// Of a file's value. It counts only if the key's layer is in use.
    problem: Option<Problem>,
}

impl SecurityKeys {
    /// `explain` makes a whole sentence of a problem.
    pub fn insert(
        &mut self,
        (key, kind): (&str, ValueKind),
        value: &str,
        origin: Origin,
        explain: impl Fn(Problem) -> Problem,
    ) -> Result<(), Problem> {
        let key = ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, key)| key);
        let value =
            if matches!(kind, ValueKind::Secret) { value.trim_ascii() } else { value.trim() };
        if key == PROTOCOL {
            self.has_empty_protocol = value.is_empty();
        }
        if value.is_empty() && key != HOST_CHECK {
            self.given.remove(key);
            return Ok(());
        }
        let shown = match kind {
            ValueKind::Checked(check) => check(value).map_err(explain),
            ValueKind::Path if is_quotable_path(value) => Ok(value.into()),
            ValueKind::Path | ValueKind::Secret | ValueKind::Unused => Ok(HIDDEN.into()),
        };
        let (shown, problem) = match (shown, origin) {
            (Ok(shown), _) => (shown, None),
            (Err(problem), Origin::File { line }) if key != PROTOCOL => {
                (HIDDEN.into(), Some(format!("line {line}: {problem}")))
            }
            (Err(problem), _) => return Err(problem),
        };
        let value = SecurityValue { kind, value: value.into(), shown, origin, problem };
        self.given.insert(key.into(), value);
        Ok(())
    }

    /// Gives a problem of a value whose layer is in use.
    pub fn check_used(&self, in_code: &Security) -> Result<(), Problem> {
        let mut used = self.given.iter().filter(|(key, _)| self.is_used(key, in_code));
        used.find_map(|(_, given)| given.problem.clone()).map_or(Ok(()), Err)
    }

    pub(super) fn is_used(&self, key: &str, in_code: &Security) -> bool {
        let (has_tls, has_sasl) = self.protocol(in_code);
        layer_of(key).is_none_or(|it| if it == SecurityLayer::Tls { has_tls } else { has_sasl })
    }

    /// Drops a layer's keys, since a `Tls` or `Sasl` is given in code.
    pub fn replace(&mut self, layer: SecurityLayer) {
        self.replaced.extend(Vec::from_iter(self.of(layer).map(|(key, _)| key.to_owned())));
        self.given.retain(|key, _| layer_of(key) != Some(layer));
    }

    pub fn effective(&self, in_code: &Security) -> BTreeMap<String, String> {
        let given = self.given.iter().map(|(key, given)| (key.clone(), given.shown.clone()));
        let mut shown = BTreeMap::from_iter(given);
        shown.insert(PROTOCOL.into(), values::name_of(self.protocol(in_code), PROTOCOLS).into());
        shown.extend(in_code.sasl.iter().map(|s| (MECHANISM.into(), s.mechanism().into())));
        shown.extend(in_code.tls.iter().map(|tls| ("ssl".into(), format!("{tls:?}"))));
        shown
    }

    pub fn paths(&self) -> impl Iterator<Item = (&str, &Path)> {
        let paths = self.given.iter().filter(|(_, given)| matches!(given.kind, ValueKind::Path));
        paths.map(|(key, given)| (key.as_str(), Path::new(&given.value)))
    }

    pub(super) fn protocol(&self, in_code: &Security) -> (bool, bool) {
        let named = self.get(PROTOCOL).and_then(|name| values::one_of(name, PROTOCOLS).ok());
        named.unwrap_or((in_code.tls.is_some(), in_code.sasl.is_some()))
    }

    pub(super) fn of(&self, layer: SecurityLayer) -> impl Iterator<Item = (&str, &SecurityValue)> {
        let given = self.given.iter().filter(move |(key, _)| layer_of(key) == Some(layer));
        given.map(|(key, given)| (key.as_str(), given))
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.given.get(key).map(|given| given.value.as_str())
    }

    /// The printed form, in which a checked value has one spelling.
    pub(super) fn shown(&self, key: &str) -> Option<&str> {
        self.given.get(key).map(|given| given.shown.as_str())
    }
}

fn layer_of(key: &str) -> Option<SecurityLayer> {
    match key {
        PROTOCOL => None,
        _ if key.starts_with("ssl.")
            || [CERTIFICATE_CHECK, "security.providers"].contains(&key) =>
        {
            Some(SecurityLayer::Tls)
        }
        _ => Some(SecurityLayer::Sasl),
    }
}
