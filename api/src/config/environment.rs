//! Reading properties from environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::dialect::{DIALECT, Dialect, Origin};
use super::fields::Config;
use super::keys::KeyAction;
use super::problem::{Problem, invalid};
use super::{keys, typos, values};
use crate::Error;

/// What Kafka's own scripts and images read, after `KAFKA_`. So does any name that ends in `_OPTS`.
const OF_KAFKAS_SCRIPTS: [&str; 3] = ["HOME", "OPTS", "VERSION"];
/// librdkafka's keys, but too common as variables to show whose partitioner is meant.
const AMBIGUOUS: [&str; 2] = ["debug", "log_level"];

impl Config {
    /// Reads the environment variables that start with the prefix, in capitals, and `_`. With `KAFKA`, the variable
    /// `KAFKA_LINGER_MS` is `linger.ms`, and `KAFKA_KRING_SHARDS` is `kring.shards`.
    ///
    /// Names that only librdkafka has, with none that only Java has, choose librdkafka's
    /// partitioner and meanings. Values are taken as by [`set`](Self::set). The variables that
    /// Kubernetes adds for each service, such as `KAFKA_PORT` and `KAFKA_SERVICE_HOST`, are passed
    /// over, and so are those of Kafka's scripts, such as `KAFKA_HEAP_OPTS`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), with the variable's name, for any other that
    /// is not a property, or a value that kring cannot honour.
    pub fn from_env(prefix: &str) -> Result<Self, Error> {
        Self::from_variables(prefix, std::env::vars_os())
    }

    pub(crate) fn from_variables(
        prefix: &str,
        all: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, Error> {
        let prefix = prefix.trim_end_matches('_');
        if !values::is_name(prefix) {
            return Err(invalid("from_env takes the start of the variables' names, such as KAFKA"));
        }
        let prefix = format!("{}_", prefix.to_ascii_uppercase());
        let all = all.into_iter().map(|(name, value)| (name.to_string_lossy().into(), value));
        load(&prefix, &all.collect()).map_err(invalid)
    }
}

fn load(prefix: &str, all: &BTreeMap<String, OsString>) -> Result<Config, Problem> {
    let mut entries = Vec::new();
    for (name, value) in all {
        let Some(rest) = name.strip_prefix(prefix) else { continue };
        if is_kubernetes_link(name, all) || is_for_kafkas_scripts(name) {
            continue;
        }
        let key = key_of(rest);
        if keys::find(&key).is_none() {
            return Err(unknown(prefix, name, &key));
        }
        let value = value.to_str().ok_or_else(|| format!("{name} is not text in UTF-8"))?;
        if matches!(keys::find(&key), Some((_, KeyAction::Set(_)))) && has_reference(value) {
            return Err(format!(
                "{name} refers to another variable, which was not filled in; in Kubernetes, \
                 define that one earlier in `env`, and write it as $(NAME)"
            ));
        }
        entries.push((name, key, value));
    }
    entries.sort_by_key(|(_, key, _)| keys::turn(key));
    let keys = || entries.iter().map(|(_, key, _)| key.as_str());
    let mut config = Config::new("");
    let telling = || keys().filter(|key| !AMBIGUOUS.contains(key));
    config.implied.file_dialect = Some(dialect(telling()));
    let is_librdkafkas = |key: &&str| keys::is_of(Dialect::Librdkafka, key);
    config.implied.dialect_shown_by = telling().find(is_librdkafkas).unwrap_or(DIALECT).into();
    for (name, key, value) in &entries {
        config =
            config.apply(key, value, Origin::Direct).map_err(|why| format!("{name}: {why}"))?;
        if AMBIGUOUS.contains(&key.as_str()) && dialect(keys()) == Dialect::Librdkafka {
            config.implied.librdkafka_key = Some(name.to_string());
        }
    }
    Ok(config)
}

/// No other client reads these variables, so with names of both, neither's are left over.
fn dialect<'a>(given: impl Iterator<Item = &'a str>) -> Dialect {
    let known = Vec::from_iter(given.filter_map(|key| Some(keys::find(key)?.0)));
    match (known.contains(&Dialect::Java), known.contains(&Dialect::Librdkafka)) {
        (true, false) => Dialect::Java,
        (false, true) => Dialect::Librdkafka,
        _ => Dialect::Either,
    }
}

/// Replicas would share a transactional id of `orders-$(POD_NAME)`, and fence each other.
fn has_reference(value: &str) -> bool {
    let is_reference = |rest: &str| {
        let name = rest.strip_prefix(['(', '{']).and_then(|rest| rest.split_once([')', '}']));
        name.is_some_and(|(name, _)| values::is_name(name))
    };
    value.split('$').skip(1).any(is_reference)
}

fn key_of(name: &str) -> String {
    match name.to_ascii_lowercase() {
        // The one key that has an underscore.
        key if key == "log_level" => key,
        key => key.replace('_', "."),
    }
}

fn unknown(prefix: &str, name: &str, key: &str) -> Problem {
    let variable = |key: &str| format!("{prefix}{}", key.to_ascii_uppercase().replace('.', "_"));
    match typos::nearest(key) {
        _ if !values::is_name(name) => {
            format!("a variable that starts with {prefix} is no property")
        }
        Some(known) => format!("unknown variable {name}; did you mean {}?", variable(known)),
        None => format!(
            "unknown variable {name}; no property is spelled like it, so if it is your \
             application's own, give it or the properties another prefix"
        ),
    }
}

fn is_for_kafkas_scripts(name: &str) -> bool {
    let is_known = |rest: &str| OF_KAFKAS_SCRIPTS.contains(&rest) || rest.ends_with("_OPTS");
    name.strip_prefix("KAFKA_").is_some_and(is_known)
}

/// For each service, Kubernetes sets `X_SERVICE_HOST`, `X_SERVICE_PORT`, `X_SERVICE_PORT_NAME`,
/// `X_PORT`, and `X_PORT_9092_TCP` with three more after it. A service's name may have any words.
fn is_kubernetes_link(name: &str, all: &BTreeMap<String, OsString>) -> bool {
    let is_link_port = |service| {
        let value = all[name].to_string_lossy();
        value.contains("p://") || all.contains_key(&format!("{service}_SERVICE_HOST"))
    };
    let words = Vec::from_iter(name.split('_'));
    words.ends_with(&["SERVICE", "HOST"])
        || words.windows(2).any(|pair| pair == ["SERVICE", "PORT"])
        || words.windows(3).any(|it| {
            matches!(it, ["PORT", number, "TCP" | "UDP" | "SCTP"] if number.parse::<u16>().is_ok())
        })
        || name.strip_suffix("_PORT").is_some_and(is_link_port)
}
