//! Limits on what a handshake may agree on, by the names that Java and OpenSSL use.

/// Each list holds IANA's numbers, or is `None` for no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsAlgorithms {
    pub only_tls_1_3: bool,
    /// OpenSSL's, for chains. Zero for none.
    pub security_level: u8,
    pub suites: Option<Vec<u16>>,
    pub groups: Option<Vec<u16>>,
    pub signatures: Option<Vec<u16>>,
}

const OF_TLS_1_3: [(u16, &str); 3] = [
    (0x1301, "TLS_AES_128_GCM_SHA256"),
    (0x1302, "TLS_AES_256_GCM_SHA384"),
    (0x1303, "TLS_CHACHA20_POLY1305_SHA256"),
];

/// Java's name, and OpenSSL's with the classes that it is in.
#[rustfmt::skip]
const OF_TLS_1_2: [(u16, &str, &str); 6] = [
    (0xc02b, "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM"),
    (0xc02c, "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM"),
    (0xcca9, "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20"),
    (0xc02f, "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM"),
    (0xc030, "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM"),
    (0xcca8, "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20"),
];
const CLASSES_OF_ALL: &str = "ALL DEFAULT HIGH FIPS TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

const GROUPS: [(u16, &str); 4] = [
    (29, "X25519"),
    (23, "P-256 prime256v1 secp256r1"),
    (24, "P-384 secp384r1"),
    (25, "P-521 secp521r1"),
];

const SIGNATURES: [(u16, &str); 14] = [
    (0x0401, "RSA+SHA256 rsa_pkcs1_sha256"),
    (0x0501, "RSA+SHA384 rsa_pkcs1_sha384"),
    (0x0601, "RSA+SHA512 rsa_pkcs1_sha512"),
    (0x0403, "ECDSA+SHA256 ecdsa_secp256r1_sha256"),
    (0x0503, "ECDSA+SHA384 ecdsa_secp384r1_sha384"),
    (0x0603, "ECDSA+SHA512 ecdsa_secp521r1_sha512"),
    (0x0804, "RSA-PSS+SHA256 PSS+SHA256 rsa_pss_rsae_sha256"),
    (0x0805, "RSA-PSS+SHA384 PSS+SHA384 rsa_pss_rsae_sha384"),
    (0x0806, "RSA-PSS+SHA512 PSS+SHA512 rsa_pss_rsae_sha512"),
    (0x0807, "ed25519"),
    (0x0808, "ed448"),
    (0x0809, "rsa_pss_pss_sha256"),
    (0x080a, "rsa_pss_pss_sha384"),
    (0x080b, "rsa_pss_pss_sha512"),
];

impl TlsAlgorithms {
    /// Java's list, or else OpenSSL's, which leaves TLS 1.3 alone. Suites that we lack are left out.
    pub fn suites_named(list: &str) -> Vec<u16> {
        let items = Vec::from_iter(list.split([',', ':', ' ']).filter(|item| !item.is_empty()));
        if items.iter().all(|item| item.starts_with("TLS_") || item.starts_with("SSL_")) {
            let all = OF_TLS_1_3.into_iter().chain(OF_TLS_1_2.map(|(id, name, _)| (id, name)));
            return all.filter(|(_, name)| items.contains(name)).map(|(id, _)| id).collect();
        }
        let chosen = OF_TLS_1_2.into_iter().filter(|(.., names)| is_chosen(&items, names));
        OF_TLS_1_3.into_iter().map(|(id, _)| id).chain(chosen.map(|(id, ..)| id)).collect()
    }

    pub fn security_level_in(suites: &str) -> u8 {
        let digit = suites.rsplit_once("@SECLEVEL=").and_then(|(_, rest)| rest.get(..1));
        digit.and_then(|digit| digit.parse().ok()).unwrap_or(0)
    }

    pub fn groups_named(list: &str) -> Vec<u16> {
        named(&GROUPS, list)
    }

    pub fn signatures_named(list: &str) -> Vec<u16> {
        named(&SIGNATURES, list)
    }
}

/// In OpenSSL's list, `A+B` is what is in both classes, `-` takes out, and `!` does so for good.
fn is_chosen(items: &[&str], names: &str) -> bool {
    let has = |word| names.split(' ').chain(CLASSES_OF_ALL.split(' ')).any(|name| name == word);
    let mut is_chosen = false;
    for item in items.iter().filter_map(|item| item.split('@').next()) {
        match item.chars().next() {
            _ if !item.trim_start_matches(['!', '-']).split('+').all(has) => {}
            Some('!') => return false,
            first => is_chosen = first != Some('-'),
        }
    }
    is_chosen
}

fn named(table: &[(u16, &str)], list: &str) -> Vec<u16> {
    let is_listed = |name: &str| list.split(':').any(|item| item.trim().eq_ignore_ascii_case(name));
    table.iter().filter(|(_, names)| names.split(' ').any(is_listed)).map(|(id, _)| *id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suites_are_chosen_as_java_and_openssl_choose_them() {
        let javas =
            "TLS_AES_256_GCM_SHA384, TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_RSA_WITH_RC4";
        assert_eq!(TlsAlgorithms::suites_named(javas), [0x1302, 0xc030]);
        for (list, of_1_2) in [
            ("ECDHE-RSA-AES256-GCM-SHA384:AES256-SHA", &[0xc030][..]),
            ("HIGH:!aNULL:!CHACHA20:-aRSA:@STRENGTH", &[0xc02b, 0xc02c]),
            ("!AES128:ECDHE+AESGCM:+aRSA", &[0xc02c, 0xc030]),
            ("RSA", &[]),
        ] {
            assert_eq!(&TlsAlgorithms::suites_named(list)[3..], of_1_2, "{list}");
        }
    }
}
