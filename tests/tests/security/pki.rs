//! Certificates that are made for one test.

use kring::{KeyStore, Tls};
use rcgen::{BasicConstraints, Certificate, CertificateParams, DnType, IsCa, Issuer, KeyPair};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// Its own certificate first, and the root's last.
    pub chain: Vec<Certificate>,
}

pub struct KeyAndChain {
    pub key: KeyPair,
    /// Its own certificate first, and without the root's.
    pub chain: Vec<Certificate>,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let (params, key) = (authority(name), p256_key());
        Self { chain: vec![params.self_signed(&key).unwrap()], issuer: Issuer::new(params, key) }
    }

    pub fn intermediate(&self) -> Self {
        let params = authority("intermediate");
        let KeyAndChain { key, mut chain } = self.sign(&params);
        chain.extend(self.chain.last().cloned());
        Self { issuer: Issuer::new(params, key), chain }
    }

    pub fn issue(&self, host: &str) -> KeyAndChain {
        self.sign(&for_host(host))
    }

    pub fn sign(&self, params: &CertificateParams) -> KeyAndChain {
        let key = p256_key();
        let mut chain = vec![params.signed_by(&key, &self.issuer).unwrap()];
        chain.extend_from_slice(&self.chain[..self.chain.len() - 1]);
        KeyAndChain { key, chain }
    }

    pub fn pem(&self) -> String {
        self.chain[0].pem()
    }

    pub fn trusted(&self) -> Tls {
        Tls::new().trust(KeyStore::inline(self.pem()))
    }
}

impl KeyAndChain {
    pub fn chain_pem(&self) -> String {
        self.chain.iter().map(Certificate::pem).collect()
    }

    /// The key and the chain.
    pub fn pem(&self) -> String {
        self.key.serialize_pem() + &self.chain_pem()
    }
}

pub fn for_host(host: &str) -> CertificateParams {
    let mut params = CertificateParams::new([host.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, host);
    params
}

pub fn authority(name: &str) -> CertificateParams {
    let mut params = for_host(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn p256_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}
