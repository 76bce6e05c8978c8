//! Seeded random files.

use std::fs;

use fastrand::Rng;
use kring::ErrorKind;
use kring::internal::{parse_properties, settings};

use crate::support::{SECRET, load, login, samples};

const AWKWARD: &str = "ab0u7 \t=:;#!\\\"'/*{$é😀";

fn awkward(rng: &mut Rng) -> String {
    let chars = Vec::from_iter(AWKWARD.chars());
    (0..rng.usize(1..20)).map(|_| chars[rng.usize(..chars.len())]).collect()
}

/// Spells each character in one of the ways that Java allows.
fn escaped(rng: &mut Rng, text: &str) -> String {
    let mut file = String::new();
    for c in text.chars() {
        if rng.u8(..8) == 0 {
            file.push_str(["\\\n", "\\\r\n  ", "\\\r\t"][rng.usize(..3)]);
        }
        match c {
            _ if rng.u8(..4) == 0 => {
                file.extend(
                    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
                );
            }
            ' ' | '\t' | '\\' => file.extend(['\\', c]),
            _ => file.push(c),
        }
    }
    file
}

#[test]
fn any_password_survives_both_layers_of_escaping() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let password = awkward(&mut rng).replace("${", "$");
        let quote = if rng.bool() { '"' } else { '\'' };
        let quoted = password.replace('\\', "\\\\").replace(quote, &format!("\\{quote}"));
        let jaas = format!("PlainLoginModule required username=a password={quote}{quoted}{quote};");
        let text = format!(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={}",
            escaped(&mut rng, &jaas)
        );
        let settings = load(&text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(login(&settings).1, format!("|a|{password}"), "seed {seed}");
    }
}

#[test]
fn a_damaged_file_loads_or_is_refused_and_keeps_its_secrets() {
    let (mut loaded, mut refused) = (0, 0);
    for path in fs::read_dir(samples()).unwrap().map(|entry| entry.unwrap().path()) {
        let clean = fs::read(&path).unwrap();
        for seed in 0..300 {
            let (mut rng, mut bytes) = (Rng::with_seed(seed), clean.clone());
            let at = rng.usize(..bytes.len());
            match rng.u8(..5) {
                0 => bytes[at] = rng.u8(..),
                1 => bytes.truncate(at),
                2 => _ = bytes.remove(at),
                3 => bytes.insert(at, b"\n\\ "[rng.usize(..3)]),
                _ => _ = bytes.splice(at..at, awkward(&mut rng).into_bytes()),
            }
            let printed = match parse_properties(&bytes) {
                Ok(config) => {
                    loaded += 1;
                    let plain = config.clone().set("security.protocol", "SASL_PLAINTEXT").unwrap();
                    format!("{config} {:?} {:?}", config.notices(), settings(&plain))
                }
                Err(error) => {
                    refused += 1;
                    assert_eq!(error.kind(), ErrorKind::Config);
                    error.to_string()
                }
            };
            assert!(!printed.contains(SECRET), "{path:?}, seed {seed}: {printed}");
        }
    }
    assert!(loaded > 300 && refused > 300, "{loaded} loaded, {refused} refused");
}
