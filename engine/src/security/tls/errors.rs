//! What a TLS failure means, and what to do about it.

use rustls::{AlertDescription as Alert, CertificateError as Certificate, InvalidMessage};

use crate::{Address, Error, ErrorKind};

/// Names the cause of a failure in a session with a broker, and its remedy.
pub fn tls_error(address: &Address, error: &rustls::Error) -> Error {
    let advice = match error {
        rustls::Error::InvalidCertificate(problem) => certificate_advice(problem),
        rustls::Error::AlertReceived(alert) => alert_advice(*alert),
        rustls::Error::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        ) => "the port does not speak TLS; use the broker's TLS port, or turn TLS off",
        rustls::Error::PeerIncompatible(_) | rustls::Error::PeerMisbehaved(_) => NOTHING_IN_COMMON,
        _ => "check the broker's log, and any proxy on the way",
    };
    Error::new(ErrorKind::Tls, format!("TLS with {address} failed ({error}): {advice}"))
}

const NOTHING_IN_COMMON: &str = "the broker must offer TLS 1.3, or if that is allowed TLS 1.2 with \
    ECDHE, AES-GCM or ChaCha20, and an RSA, ECDSA or Ed25519 key";

const UNUSABLE: &str = if cfg!(feature = "openssl") {
    "the broker needs a well-formed certificate from a CA that you trust, signed with SHA-256 or \
     better, and keys of at least 1024 bits"
} else {
    "rustls takes only X.509 v3 server certificates that are not marked as a CA's, with usual keys \
     and SHA-256 or better; for others, turn on kring's Cargo feature `openssl`"
};

const NO_AGREEMENT: &str = if cfg!(feature = "openssl") {
    "the broker may want a client certificate, have a DSA key, or have no cipher in common with us; \
     its log tells which"
} else {
    "the broker may want a client certificate, have no cipher in common with us, or have a key that \
     needs kring's Cargo feature `openssl`; its log tells which"
};

fn certificate_advice(problem: &Certificate) -> &'static str {
    match problem {
        Certificate::BadSignature if !cfg!(feature = "openssl") => {
            "the broker's certificate is not trusted; name the CA that signed it, or for an RSA key \
             of under 2048 bits turn on kring's Cargo feature `openssl`"
        }
        Certificate::UnknownIssuer | Certificate::BadSignature => {
            "the broker's certificate is not trusted; name the CA that signed it with \
             `Tls::trust`, ssl.truststore.location or ssl.ca.location, and have it marked as a CA"
        }
        Certificate::NotValidForNameContext { presented, .. }
            if presented.is_empty() && !cfg!(feature = "openssl") =>
        {
            "the broker's certificate does not name this host; add it as a subject alternative \
             name. Under a CA with name constraints, a common name counts only with kring's Cargo \
             feature `openssl`"
        }
        Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
            "the broker's certificate does not name this host; connect by one of its subject \
             alternative names, or add this one to it"
        }
        Certificate::Expired
        | Certificate::ExpiredContext { .. }
        | Certificate::NotValidYet
        | Certificate::NotValidYetContext { .. } => {
            "the broker's certificate is out of date; renew it, or correct this host's clock"
        }
        Certificate::InvalidPurpose => {
            "the broker's certificate is not for a server; its key usage must allow digitalSignature, \
             and its extended key usage serverAuth"
        }
        Certificate::Revoked => "the broker's certificate is revoked",
        Certificate::UnknownRevocationStatus => {
            "the revocation lists hold no current one from the CA of the broker's certificate"
        }
        _ => UNUSABLE,
    }
}

fn alert_advice(alert: Alert) -> &'static str {
    match alert {
        Alert::CertificateRequired
        | Alert::BadCertificate
        | Alert::UnknownCA
        | Alert::CertificateUnknown
        | Alert::CertificateExpired
        | Alert::CertificateRevoked
        | Alert::UnsupportedCertificate
        | Alert::DecryptError
        | Alert::AccessDenied => {
            "the broker wants a current client certificate from a CA that it trusts; give one, \
             with its chain, by `Tls::identity` or ssl.keystore.location"
        }
        Alert::ProtocolVersion | Alert::InsufficientSecurity => NOTHING_IN_COMMON,
        _ => NO_AGREEMENT,
    }
}
