//! The server's side of SCRAM (RFC 5802). `None` is a failed login.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};

use crate::{Mechanism, Sasl, ScramLie};

const SALT: &[u8] = b"kring-mock salt!";
/// A higher count may be announced, but deriving a key with it would stall the cluster.
const MAX_ITERATIONS: u32 = 1_000_000;

/// An exchange between the client's first message and its last.
pub(super) struct Scram {
    pub user: String,
    pub server_first: String,
    mechanism: Mechanism,
    client_first_bare: String,
    /// How the client's last message must start: its own header, and exactly the combined nonce.
    binding: String,
}

impl Scram {
    pub fn begin(
        sasl: &Sasl,
        mechanism: Mechanism,
        client_first: &str,
        nonce: &str,
    ) -> Option<Scram> {
        let (_acting_as, bare) = client_first.strip_prefix("n,")?.split_once(',')?;
        let header = client_first.strip_suffix(bare)?;
        let mut attributes = bare.split(',');
        let user = attributes.next()?.strip_prefix("n=")?.replace("=2C", ",").replace("=3D", "=");
        let client_nonce = attributes.next()?.strip_prefix("r=").filter(|it| !it.is_empty())?;
        sasl.passwords.get(&user)?;
        let prefix =
            if sasl.scram_lie == Some(ScramLie::ForeignNonce) { "foreign" } else { client_nonce };
        Some(Scram {
            user,
            server_first: format!(
                "r={prefix}{nonce},s={},i={}",
                BASE64.encode(SALT),
                sasl.scram_iterations
            ),
            mechanism,
            client_first_bare: bare.to_owned(),
            binding: format!("c={},r={prefix}{nonce},", BASE64.encode(header)),
        })
    }

    /// Checks the client's proof, and returns the server's last message.
    pub fn finish(&self, sasl: &Sasl, client_final: &str) -> Option<String> {
        client_final.strip_prefix(&self.binding)?;
        let (unproven, proof) = client_final.rsplit_once(",p=")?;
        let transcript = format!("{},{},{unproven}", self.client_first_bare, self.server_first);
        let (derivation, mac) = match self.mechanism {
            Mechanism::ScramSha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
            _ => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
        };
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(mac, key), text.as_bytes());

        let iterations =
            NonZeroU32::new(sasl.scram_iterations).filter(|it| it.get() <= MAX_ITERATIONS)?;
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        pbkdf2::derive(
            derivation,
            iterations,
            SALT,
            sasl.passwords.get(&self.user)?.as_bytes(),
            &mut salted,
        );
        let client_key = sign(&salted, "Client Key");
        let stored_key = digest::digest(mac.digest_algorithm(), client_key.as_ref());
        let signature = sign(stored_key.as_ref(), &transcript);
        let expected = client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b);
        if !expected.eq(BASE64.decode(proof).ok()?) {
            return None;
        }
        let lying = sasl.scram_lie == Some(ScramLie::WrongSignature);
        let server_key = sign(&salted, if lying { "Wrong Key" } else { "Server Key" });
        Some(format!("v={}", BASE64.encode(sign(server_key.as_ref(), &transcript))))
    }
}
