//! Single fields of a certificate. A full parser would refuse some that brokers accept.

use cms::cert::x509::ext::pkix::name::GeneralName;
use cms::cert::x509::ext::pkix::{KeyUsage, SubjectAltName};
use cms::cert::x509::{name::Name, spki::AlgorithmIdentifierRef, time::Time};
use der::oid::ObjectIdentifier;
use der::oid::db::{rfc4519, rfc5280};
use der::{AnyRef, Decode, Encode, Tag, TagNumber, Tagged};
use rustls::CertificateError;
use rustls::pki_types::{PrivateKeyDer, UnixTime};

const NETSCAPE_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");

/// Java writes an EC key without its public key, which ring requires. This adds the
/// certificate's, and ring then checks that the two match.
pub fn with_public_key(
    key: &PrivateKeyDer<'_>,
    certificate: &[u8],
) -> Option<PrivateKeyDer<'static>> {
    let sec1 = match key {
        PrivateKeyDer::Pkcs8(_) => elements(key.secret_der())?.get(2)?.value(),
        _ => key.secret_der(),
    };
    let [version, private, ..] = elements(sec1)?[..] else { return None };
    let key_info = Certificate::parse(certificate)?.key_info;
    let public = key_info.decode_as::<Vec<AnyRef<'_>>>().ok()?.get(1)?.to_der().ok()?;
    let public = AnyRef::new(TagNumber::N1.context_specific(true), &public).ok()?;
    Some(PrivateKeyDer::Sec1([version, private, public].to_der().ok()?.into()))
}

/// A certificate's fields, each decoded only when it is asked for.
pub struct Certificate<'a> {
    is_v1: bool,
    algorithm: AnyRef<'a>,
    issuer: AnyRef<'a>,
    validity: AnyRef<'a>,
    subject: AnyRef<'a>,
    key_info: AnyRef<'a>,
    /// Each has its id first, and its value last.
    extensions: Vec<Vec<AnyRef<'a>>>,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let fields: Vec<AnyRef<'_>> = elements(der)?.first()?.decode_as().ok()?;
        let tagged =
            |number: TagNumber| fields.iter().find(|it| it.tag() == number.context_specific(true));
        let extensions = tagged(TagNumber::N3).map(|it| Vec::from_der(it.value()));
        let sequences =
            Vec::from_iter(fields.iter().copied().filter(|it| it.tag() == Tag::Sequence));
        let [algorithm, issuer, validity, subject, key_info] = sequences.try_into().ok()?;
        let (is_v1, extensions) =
            (tagged(TagNumber::N0).is_none(), extensions.transpose().ok()?.unwrap_or_default());
        Some(Self { is_v1, algorithm, issuer, validity, subject, key_info, extensions })
    }

    pub fn issuer(&self) -> String {
        comparable_name(self.issuer)
    }

    pub fn subject(&self) -> String {
        comparable_name(self.subject)
    }

    /// The most specific one.
    pub fn common_name(&self) -> Option<String> {
        let name: Name = self.subject.decode_as().ok()?;
        let last = name.0.iter().flat_map(|it| it.0.iter()).rfind(|it| it.oid == rfc4519::CN)?;
        let is_narrow = [Tag::Utf8String, Tag::PrintableString, Tag::Ia5String, Tag::TeletexString];
        String::from_utf8(last.value.value().into())
            .ok()
            .filter(|_| is_narrow.contains(&last.value.tag()))
    }

    /// Gives nothing if they cannot be read.
    pub fn alternative_names(&self) -> Option<Vec<GeneralName>> {
        let names = self.extension(rfc5280::ID_CE_SUBJECT_ALT_NAME).map(SubjectAltName::from_der);
        Some(names.transpose().ok()?.map_or(Vec::new(), |it| it.0))
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let times: [AnyRef<'_>; 2] =
            self.validity.decode_as().or(Err(CertificateError::BadEncoding))?;
        // The parser takes no date before 1970, which only a start has reason to be.
        let seconds =
            |it: AnyRef<'_>| Some(Time::from_der(&it.to_der().ok()?).ok()?.to_unix_duration());
        match times.map(|time| seconds(time).unwrap_or_default().as_secs()) {
            [start, _] if now.as_secs() < start => Err(CertificateError::NotValidYet),
            [_, end] if now.as_secs() > end => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }

    /// Version 1 has no way to say so, and is trusted as a root all the same.
    pub fn may_issue(&self) -> bool {
        let constraints = self.extension(rfc5280::ID_CE_BASIC_CONSTRAINTS).and_then(elements);
        let is_ca = constraints.and_then(|it| it.first()?.decode_as().ok()).unwrap_or(false);
        (is_ca || self.is_v1) && self.has_usage(KeyUsage::key_cert_sign)
    }

    pub fn may_sign(&self) -> bool {
        self.has_usage(KeyUsage::digital_signature)
    }

    pub fn may_serve(&self) -> bool {
        const SSL_SERVER: u8 = 0x40;
        let is_server = |bits: &[u8]| bits.get(3).is_some_and(|bits| bits & SSL_SERVER != 0);
        self.has_purpose(rfc5280::ID_KP_SERVER_AUTH)
            && self.extension(NETSCAPE_TYPE).is_none_or(is_server)
    }

    pub fn may_be_client(&self) -> bool {
        self.has_purpose(rfc5280::ID_KP_CLIENT_AUTH) && self.may_sign()
    }

    pub fn constrains_names(&self) -> bool {
        self.extension(rfc5280::ID_CE_NAME_CONSTRAINTS).is_some()
    }

    /// Whether it is signed with MD2, MD4 or MD5.
    pub fn can_be_forged(&self) -> bool {
        let algorithm = self.algorithm.decode_as::<AlgorithmIdentifierRef<'_>>();
        let broken = [
            "1.2.840.113549.1.1.2",
            "1.2.840.113549.1.1.3",
            "1.2.840.113549.1.1.4",
            "1.3.14.3.2.3",
        ];
        algorithm.ok().is_none_or(|it| broken.contains(&it.oid.to_string().as_str()))
    }

    /// Here and below, a missing extension allows anything, and one that cannot be read nothing.
    fn has_purpose(&self, purpose: ObjectIdentifier) -> bool {
        let ours = [purpose, rfc5280::ANY_EXTENDED_KEY_USAGE];
        let fits = |it: &AnyRef<'_>| ours.iter().any(|id| id.as_bytes() == it.value());
        let listed = self.extension(rfc5280::ID_CE_EXT_KEY_USAGE).map(elements);
        listed.is_none_or(|all| all.iter().flatten().any(fits))
    }

    fn has_usage(&self, test: fn(&KeyUsage) -> bool) -> bool {
        let usage = self.extension(rfc5280::ID_CE_KEY_USAGE).map(KeyUsage::from_der);
        usage.is_none_or(|usage| usage.is_ok_and(|it| test(&it)))
    }

    /// Ids are compared as bytes, since the parser refuses the long ones that are made from UUIDs.
    fn extension(&self, id: ObjectIdentifier) -> Option<&'a [u8]> {
        let is_it = |fields: &&Vec<AnyRef<'_>>| {
            fields.first().is_some_and(|it| it.value() == id.as_bytes())
        };
        Some(self.extensions.iter().find(is_it)?.last()?.value())
    }
}

/// As text, so that the type of string does not count. A name that does not parse is its bytes.
pub fn comparable_name(name: AnyRef<'_>) -> String {
    name.decode_as().map_or(format!("{name:?}"), |it: Name| it.to_string().to_lowercase())
}

/// The elements of a DER sequence.
pub(super) fn elements(sequence: &[u8]) -> Option<Vec<AnyRef<'_>>> {
    Vec::from_der(sequence).ok()
}
