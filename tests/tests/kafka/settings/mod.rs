//! Generated files are loaded by their own client and by kring, and the settings compared.

mod java;
mod librdkafka;

use std::collections::BTreeMap;

use fastrand::Rng;
use kring::internal;
use kring_engine::Settings;
use kring_engine::security::{Exchange, Step};

const SEEDS: u64 = 600;

/// By the names that kring prints. `login` is PLAIN's message.
type Effective = BTreeMap<String, String>;

/// A key's spellings, and its values. Both have `|` between.
type Choice = (&'static str, &'static str);

fn pick(random: &mut Rng, choices: &'static str) -> &'static str {
    random.choice(Vec::from_iter(choices.split('|'))).unwrap()
}

/// About one in so many of the choices.
fn some(random: &mut Rng, choices: &[Choice], one_in: u8) -> Vec<(&'static str, &'static str)> {
    let mut entry = |(keys, values): &Choice| {
        (random.u8(..one_in) == 0).then(|| (pick(random, keys), pick(random, values)))
    };
    choices.iter().filter_map(&mut entry).collect()
}

#[track_caller]
fn assert_same(file: &str, theirs: &Effective) {
    let config =
        internal::parse_properties(file.as_bytes()).unwrap_or_else(|it| panic!("{it}\n{file}"));
    let settings = internal::settings(&config).unwrap_or_else(|it| panic!("{it}\n{file}"));
    let mut ours = Effective::from_iter(config.effective());
    let brokers = Vec::from_iter(settings.bootstrap.iter().map(ToString::to_string));
    ours.insert("bootstrap.servers".into(), brokers.join(","));
    ours.insert("login".into(), login(&settings).unwrap_or_default());
    ours.insert("verifies".into(), verifies(&settings));
    for (key, value) in theirs {
        assert_eq!(&ours[key], value, "{key} differs from its own client's in\n{file}");
    }
}

fn login(settings: &Settings) -> Option<String> {
    match Exchange::start(settings.security.sasl.as_ref()?, &settings.bootstrap[0]).1 {
        Step::Send(message) => String::from_utf8(message).ok(),
        _ => None,
    }
}

/// Whether the certificate and the host name are verified, if there is TLS.
fn verifies(settings: &Settings) -> String {
    let shown = settings.security.tls.iter().map(|tls| format!("{tls:?}"));
    let of = |tls: String| {
        ["certificate", "host_name"].map(|it| tls.contains(&format!("verify_{it}: true")))
    };
    shown.map(|tls| format!("{:?}", of(tls))).collect()
}

/// A number within the limit that kring states for it.
fn within(value: &str, least: i64, most: i64) -> String {
    value.parse::<i64>().expect(value).clamp(least, most).to_string()
}
