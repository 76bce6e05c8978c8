//! Any bytes, read as a trust store and as a key store. Seed it with stores whose password is
//! `secret`, and with PKCS12 stores that have no MAC, which would stop most changes early.

#![no_main]

use kring_engine::security::keys::{self, Certificate, Passwords, Selection};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Without the store's password, a JKS store is read past its checksum.
    for store in [None, Some("secret")] {
        let passwords = Passwords { store, key: Some("secret") };
        let certificates = keys::certificates(input, passwords, Selection::All).unwrap_or_default();
        assert!(certificates.iter().map(|it| it.len()).sum::<usize>() <= input.len());
        for parsed in certificates.iter().filter_map(|der| Certificate::parse(der)) {
            drop((
                parsed.may_issue(),
                parsed.may_serve(),
                parsed.alternative_names(),
                parsed.issuer(),
            ));
        }
        for identity in keys::identities(input, passwords).unwrap_or_default() {
            let leaf = identity.chain.first().map_or(input, |leaf| leaf);
            keys::with_public_key(&identity.key, leaf);
        }
    }
});
