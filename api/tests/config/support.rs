//! Loading configurations, and asserting on them.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use kring::{Config, Error, ErrorKind, internal};
use kring_engine::Settings;
use kring_engine::security::{Exchange, Step};

/// Every password in these tests starts with it.
pub const SECRET: &str = "s3cret";

pub fn local() -> Config {
    Config::new("localhost")
}

pub fn parse(text: &str) -> Result<Config, Error> {
    internal::parse_properties(text.as_bytes())
}

/// The settings of a file that need not name a broker.
pub fn load(text: &str) -> Result<Settings, Error> {
    internal::settings(&parse(text)?.bootstrap("localhost"))
}

pub fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/config/samples")
}

#[track_caller]
pub fn shown(config: &Config, key: &str) -> String {
    config.effective().into_iter().find(|(name, _)| name == key).expect(key).1
}

/// The mechanism, and its first message with `|` for NUL.
pub fn login(settings: &Settings) -> (&'static str, String) {
    let sasl = settings.security.sasl.as_ref().unwrap();
    let first = match Exchange::start(sasl, &settings.bootstrap[0]).1 {
        Step::Send(message) => String::from_utf8(message).unwrap().replace('\0', "|"),
        _ => String::new(),
    };
    (sasl.mechanism(), first)
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, Error>, words: &str) {
    let error = result.expect_err(words);
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
    assert!(!format!("{error} {error:?}").contains(SECRET), "{error}");
    assert!(error.to_string().len() < 1000, "an error of {} bytes", error.to_string().len());
}

#[track_caller]
pub fn assert_notice(config: &Config, words: &str) {
    let notices = config.notices();
    assert_eq!(notices.iter().filter(|it| it.contains(words)).count(), 1, "{notices:?}");
}
