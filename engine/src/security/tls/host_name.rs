//! Whether a certificate names a host, as Java decides it.

use std::net::IpAddr;

use cms::cert::x509::ext::pkix::name::GeneralName;
use rustls::pki_types::ServerName;

use crate::security::keys::Certificate;

/// The common name counts only for a host name, and only if the certificate has no other.
pub(super) fn names(certificate: &Certificate<'_>, host: &ServerName<'_>, is_public: bool) -> bool {
    let Some(alternatives) = certificate.alternative_names() else { return false };
    if let ServerName::IpAddress(address) = host {
        let octets = match IpAddr::from(*address) {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let is_it = |it: &_| matches!(it, GeneralName::IpAddress(it) if it.as_bytes() == octets);
        return alternatives.iter().any(is_it);
    }
    let mut patterns = Vec::from_iter(alternatives.iter().filter_map(|name| match name {
        GeneralName::DnsName(name) => Some(name.to_string()),
        _ => None,
    }));
    if patterns.is_empty() {
        patterns.extend(certificate.common_name());
    }
    // A public CA's wildcard is a whole first label, which rustls has tried.
    patterns.retain(|pattern| !is_public || !pattern.contains('*'));
    patterns
        .iter()
        .any(|pattern| matches(&pattern.to_ascii_lowercase(), &host.to_str().to_ascii_lowercase()))
}

/// A `*` stands for a label, or a part of one, but not in the last.
fn matches(pattern: &str, host: &str) -> bool {
    let fits = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    };
    let (patterns, labels) = (pattern.split('.'), host.split('.'));
    patterns.clone().count() == labels.clone().count()
        && patterns.clone().next_back() == labels.clone().next_back()
        && patterns.zip(labels).all(fits)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_wildcard_stays_within_its_label() {
        for pattern in
            ["kafka-1.eu.test", "*.eu.test", "kafka-*.eu.test", "*.*.test", "k*1.eu.test"]
        {
            assert!(matches(pattern, "kafka-1.eu.test"), "{pattern}");
        }
        for pattern in ["*", "*.test", "*.*.*", "kafka-1*1.eu.test", "*.kafka-1.eu.test", ""] {
            assert!(!matches(pattern, "kafka-1.eu.test"), "{pattern}");
        }
        assert!(!matches("*", "kafka"));
    }
}
