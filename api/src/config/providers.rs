//! Java's config providers (KIP-421): `${name:path:key}` in a value, from files or the environment.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::path::Path;

use kring_engine::files;
use regex_lite::Regex;

use super::problem::Problem;
use super::{properties, values};

pub(super) const PROVIDERS: &str = "config.providers";
/// For a file, and for a value.
const MAX_MIB: usize = 1;

/// The keys that start with `config.providers`.
#[derive(Clone, Default)]
pub(super) struct ConfigProviders(BTreeMap<String, String>);

pub(super) struct Filled {
    pub text: String,
    /// No placeholder is left.
    pub is_whole: bool,
    /// A provider that lacked what it was asked for.
    pub missing: Option<String>,
}

impl ConfigProviders {
    pub fn insert(&mut self, key: &str, value: &str) {
        self.0.insert(key.into(), value.into());
    }

    /// What a provider gives is not searched for placeholders again.
    pub fn fill_in(&self, mut rest: &str) -> Result<Filled, Problem> {
        let mut filled = Filled { text: String::new(), is_whole: true, missing: None };
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            let found = match inside.split_once(':') {
                Some((name, place)) if self.is_listed(name) => {
                    let (path, key) = place.split_once(':').unwrap_or(("", place));
                    let found = self.look_up(name, Path::new(path), key)?;
                    filled.missing = filled.missing.or(found.is_none().then(|| name.into()));
                    found
                }
                _ => None,
            };
            filled.is_whole &= found.is_some() || !inside.contains(':');
            filled.text.extend([before, &found.unwrap_or_else(|| format!("${{{inside}}}"))]);
            files::check_size(filled.text.len(), MAX_MIB)
                .map_err(|it| format!("cannot be filled in: {it}"))?;
            rest = after;
        }
        filled.text.push_str(rest);
        Ok(filled)
    }

    fn is_listed(&self, name: &str) -> bool {
        let mut listed = self.0.get(PROVIDERS).into_iter().flat_map(|list| list.split(','));
        values::is_name(name) && listed.any(|it| it.trim() == name)
    }

    fn look_up(&self, name: &str, path: &Path, key: &str) -> Result<Option<String>, Problem> {
        let setting =
            |suffix| self.0.get(&format!("{PROVIDERS}.{name}.{suffix}")).map(String::as_str);
        let class = setting("class").ok_or_else(|| format!("needs {PROVIDERS}.{name}.class"))?;
        let allowed_paths = setting("param.allowed.paths");
        let found = match class.rsplit('.').next() {
            Some("FileConfigProvider") => read(path, allowed_paths).and_then(|text| {
                let entries =
                    properties::java(&properties::with_line_feeds(&text), |_, _, _| Ok(()))?;
                Ok(entries.into_iter().rfind(|it| it.key == key).map(|it| it.value))
            }),
            Some("DirectoryConfigProvider") if key.contains('/') => Ok(None),
            Some("DirectoryConfigProvider") => read(&path.join(key), allowed_paths).map(Some),
            Some("EnvVarConfigProvider") => variable(key, setting("param.allowlist.pattern")),
            _ => Err("kring has FileConfigProvider, DirectoryConfigProvider and \
                      EnvVarConfigProvider, and cannot run another Java class"
                .into()),
        };
        found.map_err(|problem| format!("cannot be filled in by provider {name}: {problem}"))
    }
}

fn read(path: &Path, allowed: Option<&str>) -> Result<String, Problem> {
    let unreadable = |error| format!("{path:?} cannot be read: {error}");
    let real = path.canonicalize().map_err(unreadable)?;
    let holds =
        |top: &str| Path::new(top.trim()).canonicalize().is_ok_and(|it| real.starts_with(it));
    if allowed.is_some_and(|list| !list.is_empty() && !list.split(',').any(holds)) {
        return Err(format!("{path:?} is not within its allowed.paths"));
    }
    let bytes = files::read_regular(path, MAX_MIB).map_err(unreadable)?;
    match files::decode(&bytes) {
        (text, false) if !text.contains('\0') => Ok(text.into()),
        _ => Err(format!("{path:?} is not text in UTF-8; save it as UTF-8")),
    }
}

fn variable(name: &str, pattern: Option<&str>) -> Result<Option<String>, Problem> {
    let allowed = Regex::new(&format!("^(?:{})$", pattern.unwrap_or(".*")));
    if !allowed
        .map_err(|error| format!("its allowlist.pattern is refused: {error}"))?
        .is_match(name)
    {
        return Err("its allowlist.pattern leaves that variable out".into());
    }
    match env::var(name) {
        Err(VarError::NotUnicode(_)) => Err("that variable is not text in UTF-8".into()),
        found => Ok(found.ok()),
    }
}
