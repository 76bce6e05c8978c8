//! Trusted CAs, and whether a chain leads to one. rustls tries first, and then OpenSSL.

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

#[derive(Debug)]
pub(super) struct Anchors {
    roots: RootCertStore,
    constrain_names: bool,
    openssl: Option<ChainVerifier>,
    /// OpenSSL's own policy applies, so rustls's word is not enough.
    is_strict: bool,
    is_public: bool,
}

impl Anchors {
    pub fn new(
        mut cas: Certificates,
        is_public: bool,
        options: &TlsOptions,
    ) -> Result<Self, String> {
        let (TlsOptions { rules, revocation_lists, algorithms, .. }, now) =
            (options, UnixTime::now());
        let is_current =
            |it: &Certificate<'_>| *rules != TlsRules::Librdkafka || it.check_dates(now).is_ok();
        // rustls would let any trusted certificate issue others, a broker's own too.
        cas.retain(|der| {
            Certificate::parse(der).is_some_and(|it| it.may_issue() && is_current(&it))
        });
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(cas.iter().cloned());

        let needs_openssl = revocation_lists.is_some() || algorithms.security_level > 2;
        let is_strict = is_public
            || *rules == TlsRules::Librdkafka
            || revocation_lists.is_some()
            || algorithms.security_level > 1;
        let level = is_strict.then_some(algorithms.security_level.max(1).into());
        let policy = ChainPolicy { level, revocation_lists: revocation_lists.clone() };
        let openssl = ChainVerifier::new(&cas, policy).transpose()?;
        if needs_openssl && openssl.is_none() {
            return Err(format!("revocation lists and a SECLEVEL over 2 need OpenSSL; {ADVICE}"));
        }
        let constrain_names =
            cas.iter().filter_map(|it| Certificate::parse(it)).any(|it| it.constrains_names());
        Ok(Self { roots, constrain_names, openssl, is_strict, is_public })
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    pub fn verify(
        &self,
        it: &Presented<'_>,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let by_rustls = ParsedCertificate::try_from(it.der).and_then(|leaf| {
            verify_server_cert_signed_by_trust_anchor(
                &leaf,
                &self.roots,
                &it.issuers,
                it.now,
                algorithms.all,
            )
        });
        // rustls holds only the names that it knows to a CA's constraints.
        let is_name_unchecked =
            it.name_by_rustls.is_err() && (self.constrain_names || it.constrains_names);
        let verdict = match &self.openssl {
            _ if by_rustls.is_ok() && !is_name_unchecked && !self.is_strict => Ok(()),
            Some(openssl) if !it.leaf.can_be_forged() => {
                openssl.verify(it.der, &it.issuers).map_err(Error::from)
            }
            _ if is_name_unchecked => by_rustls.and(it.name_by_rustls.clone()),
            _ => by_rustls,
        };
        verdict.map_err(|error| it.date_problem.clone().map_or(error, Error::from))?;
        // OpenSSL holds a common name to them only if it looks like a domain.
        let is_domain = |name: String| name.contains('.') && !name.contains('*');
        if is_name_unchecked && !it.leaf.common_name().is_some_and(is_domain) {
            return it.name_by_rustls.clone();
        }
        it.check_name(self.is_public)
    }
}

/// What a broker has sent, less the issuers that Java would refuse and rustls or OpenSSL would not.
pub(super) struct Presented<'a> {
    der: &'a CertificateDer<'a>,
    leaf: &'a Certificate<'a>,
    issuers: Vec<CertificateDer<'a>>,
    constrains_names: bool,
    /// Of an issuer that was left out, which is then the likely cause of a failure.
    date_problem: Option<CertificateError>,
    host: Option<&'a ServerName<'a>>,
    name_by_rustls: Result<(), Error>,
    now: UnixTime,
}

impl<'a> Presented<'a> {
    pub fn new(
        (der, leaf): (&'a CertificateDer<'a>, &'a Certificate<'a>),
        others: &[CertificateDer<'a>],
        host: Option<&'a ServerName<'a>>,
        now: UnixTime,
    ) -> Self {
        let name_by_rustls = host.map_or(Ok(()), |host| {
            let parsed =
                ParsedCertificate::try_from(der).or(Err(CertificateError::NotValidForName))?;
            verify_server_name(&parsed, host)
        });
        let (mut issuers, mut constrains_names, mut date_problem) = (Vec::new(), false, None);
        for (der, parsed) in others.iter().filter_map(|der| Some((der, Certificate::parse(der)?))) {
            if let Err(problem) = parsed.check_dates(now) {
                date_problem = Some(problem);
            } else if parsed.may_issue() && !parsed.can_be_forged() {
                constrains_names |= parsed.constrains_names();
                issuers.push(der.clone());
            }
        }
        Self { der, leaf, issuers, constrains_names, date_problem, host, name_by_rustls, now }
    }

    pub fn check_name(&self, is_public: bool) -> Result<(), Error> {
        let is_named = self.host.is_some_and(|host| host_name::names(self.leaf, host, is_public));
        if is_named { Ok(()) } else { self.name_by_rustls.clone() }
    }
}
