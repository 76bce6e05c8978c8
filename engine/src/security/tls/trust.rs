//! Whether a broker's certificate is one that we trust, and names its host.

use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore};

use super::host_name;
use super::options::{TlsOptions, TlsRules};
use crate::security::chain_policy::ChainPolicy;
use crate::security::keys::{Certificate, Certificates};
use crate::security::openssl::{ADVICE, ChainVerifier};

/// A chain is tried with rustls, and then with OpenSSL. The checks that Java makes and they do not
/// come first.
#[derive(Debug)]
pub(super) struct TrustStore {
    /// Each may be a broker's own.
    certificates: Certificates,
    roots: RootCertStore,
    has_name_constraints: bool,
    openssl: Option<ChainVerifier>,
    checks_revocation: bool,
    is_private: bool,
    rules: TlsRules,
}

impl TrustStore {
    pub fn new(certificates: Certificates, options: &TlsOptions) -> Result<Self, String> {
        let is = |der: &[u8], test: fn(&Certificate<'_>) -> bool| {
            Certificate::parse(der).is_some_and(|it| test(&it))
        };
        // rustls would let any trusted certificate issue others, a broker's own too.
        let issuers = certificates.iter().filter(|der| is(der, |it| it.may_issue()));
        let (issuers, mut roots) = (Vec::from_iter(issuers.cloned()), RootCertStore::empty());
        roots.add_parsable_certificates(issuers.iter().cloned());

        let (is_private, checks_revocation) =
            (!options.trust.is_empty(), options.revocation_lists.is_some());
        let level = match () {
            _ if !is_private => Some(2),
            _ if options.rules == TlsRules::Librdkafka || checks_revocation => Some(1),
            _ => None,
        };
        let policy = ChainPolicy { level, revocation_lists: options.revocation_lists.clone() };
        let openssl = ChainVerifier::new(&issuers, policy).transpose()?;
        if checks_revocation && openssl.is_none() {
            return Err(format!("revocation lists need OpenSSL; {ADVICE}"));
        }
        Ok(Self {
            has_name_constraints: issuers.iter().any(|der| is(der, |it| it.constrains_names())),
            certificates,
            roots,
            openssl,
            checks_revocation,
            is_private,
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
        let by_rustls = ParsedCertificate::try_from(der);
        let strict_name = host.map_or(Ok(()), |host| {
            verify_server_name(by_rustls.as_ref().or(Err(CertificateError::NotValidForName))?, host)
        });
        if self.certificates.contains(der) && !self.checks_revocation {
            self.check_own(&leaf, now)?;
        } else {
            leaf.check_dates(now)?;
            if !leaf.may_serve() {
                return Err(CertificateError::InvalidPurpose.into());
            }
            let Issuers { usable, constrain_names, date_problem } = Issuers::among(others, now);
            let chain = by_rustls.and_then(|leaf| {
                verify_server_cert_signed_by_trust_anchor(
                    &leaf,
                    &self.roots,
                    &usable,
                    now,
                    algorithms.all,
                )
            });
            // rustls holds only the names that it knows to a CA's constraints.
            let is_name_unchecked =
                strict_name.is_err() && (constrain_names || self.has_name_constraints);
            let verdict = match &self.openssl {
                _ if chain.is_ok() && !is_name_unchecked && !self.checks_revocation => Ok(()),
                Some(openssl) if !leaf.can_be_forged() => {
                    openssl.verify(der, &usable).map_err(Error::from)
                }
                _ => chain.and(strict_name.clone()),
            };
            verdict.map_err(|error| date_problem.map_or(error, Error::from))?;
        }
        let is_named = |host| self.is_private && host_name::names(&leaf, host);
        if host.is_some_and(is_named) { Ok(()) } else { strict_name }
    }

    /// As in Java, a broker's own certificate may be in the trust store, whoever signed it.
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

/// The certificates that a broker sent after its own.
#[derive(Default)]
struct Issuers<'a> {
    usable: Vec<CertificateDer<'a>>,
    constrain_names: bool,
    /// Of one that was left out, which is then the likely cause of a failure.
    date_problem: Option<CertificateError>,
}

impl<'a> Issuers<'a> {
    fn among(others: &[CertificateDer<'a>], now: UnixTime) -> Self {
        let mut issuers = Self::default();
        for (der, parsed) in others.iter().filter_map(|der| Some((der, Certificate::parse(der)?))) {
            if let Err(problem) = parsed.check_dates(now) {
                issuers.date_problem = Some(problem);
            } else if parsed.may_issue() && !parsed.can_be_forged() {
                issuers.constrain_names |= parsed.constrains_names();
                issuers.usable.push(der.clone());
            }
        }
        issuers
    }
}
