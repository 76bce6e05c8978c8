//! The client's side of SCRAM (RFC 5802, KIP-84). Like Kafka, it applies no SASLprep.

use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, Mac, digest::KeyInit};
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use crate::security::secret::{Credentials, Secret};

/// Fewer would let a false broker guess the password cheaply, and more would stall a thread.
const ITERATIONS: RangeInclusive<u32> = 4096..=1_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) enum ScramHash {
    Sha256,
    Sha512,
}

/// A user, and the key last derived from the password. Brokers share a user's salt, so one
/// derivation serves every connection.
#[derive(Debug)]
pub(super) struct ScramAccount {
    pub hash: ScramHash,
    pub credentials: Credentials,
    /// The credentials are a delegation token's id and HMAC (KIP-48).
    pub is_token: bool,
    derived: Secret<Mutex<Option<(KdfParams, SaltedPassword)>>>,
}

/// The salt, and the number of iterations.
type KdfParams = (Vec<u8>, u32);
type SaltedPassword = Arc<[u8]>;

/// The client-first message is sent.
pub(super) struct ClientFirst {
    account: Arc<ScramAccount>,
    nonce: String,
    transcript: String,
}

/// The client-final message is sent. The reply must hold the broker's signature.
pub(super) struct ClientFinal {
    expected: Vec<u8>,
}

pub(super) fn nonce() -> String {
    let mut bytes = [0; 24];
    match getrandom::fill(&mut bytes) {
        Ok(()) => BASE64.encode(bytes),
        // The standard library's hash keys came from the kernel too, at the thread's start.
        Err(_) => (0..3).map(|i| RandomState::new().hash_one(i).to_string()).collect(),
    }
}

impl ScramAccount {
    pub fn new(hash: ScramHash, credentials: Credentials) -> Self {
        Self { hash, credentials, is_token: false, derived: Secret(Mutex::new(None)) }
    }

    /// Holds the lock while it derives, so that other logins wait for the result.
    pub fn key(&self, params: KdfParams) -> SaltedPassword {
        let mut derived = self.derived.0.lock().unwrap_or_else(PoisonError::into_inner);
        derived.take_if(|(known, _)| *known != params);
        let (_, key) = derived.get_or_insert_with(|| {
            let key = self.hash.derive(self.credentials.password.0.as_bytes(), &params);
            (params, key)
        });
        key.clone()
    }
}

impl ClientFirst {
    pub fn new(account: Arc<ScramAccount>, nonce: String) -> (Self, Vec<u8>) {
        let user = account.credentials.user.replace('=', "=3D").replace(',', "=2C");
        let extension = if account.is_token { ",tokenauth=true" } else { "" };
        let transcript = format!("n={user},r={nonce}{extension}");
        let message = format!("n,,{transcript}").into();
        (Self { account, nonce, transcript }, message)
    }

    /// Checks the server-first message. The closure is slow, so it runs on another thread.
    pub fn on_reply(
        self,
        reply: &[u8],
    ) -> Result<impl FnOnce() -> (ClientFinal, Vec<u8>) + use<>, String> {
        let reply = text(reply)?;
        let mut attributes = reply.split(',');
        let mut next = |name| attributes.next().and_then(|pair| pair.strip_prefix(name));
        let (Some(nonce), Some(salt), Some(iterations)) = (next("r="), next("s="), next("i="))
        else {
            return Err("the broker's challenge lacks a nonce, salt or iteration count".into());
        };
        if nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err("the broker's nonce does not extend ours, so it may be a replay".into());
        }
        let salt = BASE64.decode(salt).map_err(|_| "the broker's salt is not base64")?;
        let Some(iterations) = iterations.parse().ok().filter(|n| ITERATIONS.contains(n)) else {
            let (least, most) = ITERATIONS.into_inner();
            let remedy = format!("create the user with {least} to {most}");
            return Err(format!("the broker asks for {iterations:.200} iterations; {remedy}"));
        };
        let answer = format!("c=biws,r={nonce}");
        let transcript = format!("{},{reply},{answer}", self.transcript);
        Ok(move || {
            let (hash, key) = (self.account.hash, self.account.key((salt, iterations)));
            let client_key = hash.hmac(&key, b"Client Key");
            let signature = hash.hmac(&hash.digest(&client_key), transcript.as_bytes());
            let proof: Vec<u8> = client_key.iter().zip(signature).map(|(a, b)| a ^ b).collect();
            let expected = hash.hmac(&hash.hmac(&key, b"Server Key"), transcript.as_bytes());
            (ClientFinal { expected }, format!("{answer},p={}", BASE64.encode(proof)).into())
        })
    }
}

impl ClientFinal {
    pub fn on_reply(self, reply: &[u8]) -> Result<(), String> {
        let signature = text(reply)?.split(',').next().and_then(|pair| pair.strip_prefix("v="));
        match signature.and_then(|signature| BASE64.decode(signature).ok()) {
            Some(signature) if signature.ct_eq(&self.expected).into() => Ok(()),
            _ => Err("the broker's signature is wrong, so it does not know the password; \
                      check that the address is your cluster's"
                .into()),
        }
    }
}

/// A broker's message, unless it is a refusal.
fn text(reply: &[u8]) -> Result<&str, String> {
    let reply = str::from_utf8(reply).map_err(|_| "the broker's message is not UTF-8")?;
    match reply.strip_prefix("e=") {
        Some(refusal) => {
            Err(format!("the broker said {refusal:.200}; check the user name and password"))
        }
        None => Ok(reply),
    }
}

impl ScramHash {
    pub fn mechanism(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    fn digest(self, data: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(data).to_vec(),
            Self::Sha512 => Sha512::digest(data).to_vec(),
        }
    }

    fn hmac(self, key: &[u8], data: &[u8]) -> Vec<u8> {
        fn sign<M: Mac + KeyInit>(key: &[u8], data: &[u8]) -> Vec<u8> {
            let mac = <M as Mac>::new_from_slice(key).expect("HMAC takes keys of any length");
            mac.chain_update(data).finalize().into_bytes().to_vec()
        }
        match self {
            Self::Sha256 => sign::<Hmac<Sha256>>(key, data),
            Self::Sha512 => sign::<Hmac<Sha512>>(key, data),
        }
    }

    fn derive(self, password: &[u8], (salt, iterations): &KdfParams) -> SaltedPassword {
        use pbkdf2::pbkdf2_hmac_array;
        match self {
            Self::Sha256 => pbkdf2_hmac_array::<Sha256, 32>(password, salt, *iterations).into(),
            Self::Sha512 => pbkdf2_hmac_array::<Sha512, 64>(password, salt, *iterations).into(),
        }
    }
}
