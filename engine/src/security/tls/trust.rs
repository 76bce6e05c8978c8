//! Whether a broker's certificate is one that we trust, and names its host.

use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, Error};

use super::anchors::{Anchors, Presented};
use super::options::{TlsOptions, TlsRules};
use crate::security::keys::{Certificate, Certificates};

#[derive(Debug)]
pub(super) struct TrustStore {
    /// As in Java, each may be a broker's own, whoever signed it.
    own: Certificates,
    private: Anchors,
    /// Those that are among the system's roots too. Java holds their chains to more.
    public: Anchors,
    rules: TlsRules,
}

impl TrustStore {
    pub fn new(
        certificates: Certificates,
        system_roots: &Certificates,
        options: &TlsOptions,
    ) -> Result<Self, String> {
        let (public, private): (Vec<_>, Vec<_>) =
            certificates.iter().cloned().partition(|it| system_roots.contains(it));
        Ok(Self {
            own: if options.revocation_lists.is_none() { certificates } else { Vec::new() },
            private: Anchors::new(private, false, options)?,
            public: Anchors::new(public, true, options)?,
            rules: options.rules,
        })
    }

    /// With no host, any name will do.
    pub fn verify(
        &self,
        (der, others): (&CertificateDer<'_>, &[CertificateDer<'_>]),
        host: Option<&ServerName<'_>>,
        now: UnixTime,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let leaf = Certificate::parse(der).ok_or(CertificateError::BadEncoding)?;
        let presented = Presented::new((der, &leaf), others, host, now);
        if self.own.contains(der) {
            self.check_own(&leaf, now)?;
            return presented.check_name(false);
        }
        leaf.check_dates(now)?;
        // OpenSSL takes a key that is only for encryption too.
        if !leaf.may_serve() || !leaf.may_sign() && self.rules != TlsRules::Librdkafka {
            return Err(CertificateError::InvalidPurpose.into());
        }
        let [first, second] = match self.private.is_empty() {
            true => [&self.public, &self.private],
            false => [&self.private, &self.public],
        };
        first.verify(&presented, algorithms).or_else(|error| match error {
            Error::InvalidCertificate(CertificateError::UnknownIssuer) if !second.is_empty() => {
                second.verify(&presented, algorithms)
            }
            _ => second.verify(&presented, algorithms).or(Err(error)),
        })
    }

    fn check_own(&self, leaf: &Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
        match leaf.check_dates(now) {
            Err(problem) if self.rules == TlsRules::Java => {
                tracing::warn!(?problem, "a broker's certificate is trusted, but out of date");
                Ok(())
            }
            dates => dates,
        }
    }
}
