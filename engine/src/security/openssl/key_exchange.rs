//! ECDHE on P-521. Under TLS 1.2, a broker shows a P-521 certificate only to a client that has it.

use openssl::bn::BigNumContext;
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcPoint, PointConversionForm};
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

pub const GROUPS: &[&dyn SupportedKxGroup] = &[&P521];

#[derive(Debug)]
struct P521;

struct KeyShare {
    private: EcKey<Private>,
    public: Vec<u8>,
}

impl SupportedKxGroup for P521 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Ok(Box::new(KeyShare::new().map_err(|error| Error::General(error.to_string()))?))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl KeyShare {
    fn new() -> Result<Self, ErrorStack> {
        let group = EcGroup::from_curve_name(Nid::SECP521R1)?;
        let (private, mut scratch) = (EcKey::generate(&group)?, BigNumContext::new()?);
        let form = PointConversionForm::UNCOMPRESSED;
        Ok(Self { public: private.public_key().to_bytes(&group, form, &mut scratch)?, private })
    }

    fn agree(self, theirs: &[u8]) -> Result<Vec<u8>, ErrorStack> {
        let (group, mut scratch) = (self.private.group(), BigNumContext::new()?);
        let point = EcPoint::from_bytes(group, theirs, &mut scratch)?;
        let theirs = EcKey::from_public_key(group, &point)?;
        theirs.check_key()?;
        let (ours, theirs) = (PKey::from_ec_key(self.private)?, PKey::from_ec_key(theirs)?);
        let mut deriver = Deriver::new(&ours)?;
        deriver.set_peer(&theirs)?;
        deriver.derive_to_vec()
    }
}

impl ActiveKeyExchange for KeyShare {
    fn complete(self: Box<Self>, theirs: &[u8]) -> Result<SharedSecret, Error> {
        Ok(self.agree(theirs).or(Err(PeerMisbehaved::InvalidKeyShare))?.into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
