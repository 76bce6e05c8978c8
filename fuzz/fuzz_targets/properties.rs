//! Any bytes, read as a properties file and as the value of `sasl.jaas.config`.

#![no_main]

use kring::{Config, Error, ErrorKind, internal};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // A config provider would open the files that the input names.
    if !input.windows(8).any(|text| text == b"Provider") {
        check(internal::parse_properties(input));
    }

    let text = String::from_utf8_lossy(input);
    for jaas in [text.to_string(), format!("PlainLoginModule required {text}")] {
        check(Config::new("a").set("sasl.jaas.config", jaas));
    }
});

fn check(result: Result<Config, Error>) {
    // With TLS off, resolving the settings opens none of the files that the input names.
    let resolved = result.and_then(|config| {
        drop((config.to_string(), config.notices()));
        internal::settings(&config.set("security.protocol", "SASL_PLAINTEXT")?)
    });
    if let Err(error) = resolved {
        assert_eq!(error.kind(), ErrorKind::Config, "{error:?}");
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }
}
