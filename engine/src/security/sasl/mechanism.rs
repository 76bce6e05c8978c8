//! The SASL settings: a mechanism and its credentials.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use super::oauth::Token;
use super::provider::TokenProvider;
use super::scram::{ScramAccount, ScramHash};
use super::tokens::{MskIam, Oidc, TokenSource};
use crate::security::secret::Credentials;
use crate::{Error, ErrorKind, Result};

const PROVIDER_TIMEOUT: Duration = Duration::from_secs(8);

/// A SASL mechanism and its credentials. `Debug` hides the secrets.
///
/// Connections log in again by themselves before the broker's session expires (KIP-368).
#[derive(Clone, Debug)]
pub struct Sasl(pub(super) Mechanism);

#[derive(Clone, Debug)]
pub(super) enum Mechanism {
    Plain(Credentials),
    Scram(Arc<ScramAccount>),
    /// `source` is `None` for the user's own provider.
    OAuth {
        provider: Arc<TokenProvider>,
        timeout: Duration,
        source: Option<Arc<TokenSource>>,
    },
}

impl Sasl {
    /// PLAIN. It sends the password as it is, so use it with TLS.
    pub fn plain(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Mechanism::Plain(Credentials::new(user, password)))
    }

    /// SCRAM-SHA-256 (KIP-84).
    pub fn scram_sha_256(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::scram(ScramHash::Sha256, Credentials::new(user, password))
    }

    /// SCRAM-SHA-512 (KIP-84).
    pub fn scram_sha_512(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::scram(ScramHash::Sha512, Credentials::new(user, password))
    }

    /// OAUTHBEARER (KIP-255), with tokens from your own async function.
    ///
    /// All connections share one token and one call. The provider is called when a login finds
    /// the token past half its lifetime, or after a broker has refused the token.
    /// If the call fails, the old token serves until it expires.
    ///
    /// A call is given up at its [timeout](Self::provider_timeout), and the next login starts
    /// another, even if the first still blocks. At most 8 run at once.
    ///
    /// The future is polled on a thread of its own, outside any runtime. A provider that needs
    /// tokio takes a `Handle` with it, and spawns its work there:
    ///
    /// ```text
    /// let runtime = tokio::runtime::Handle::current();
    /// Sasl::oauth(move || {
    ///     let call = runtime.spawn(fetch_token());
    ///     async { call.await? }
    /// })
    /// ```
    pub fn oauth<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn std::error::Error + Send + Sync>>> + 'static,
    {
        let provider = Arc::new(TokenProvider::new(Box::new(move |_| Box::pin(provider()))));
        Self(Mechanism::OAuth { provider, timeout: PROVIDER_TIMEOUT, source: None })
    }

    /// OAUTHBEARER, with tokens from an OpenID Connect server. It needs the `oidc` feature.
    pub fn oidc(oidc: Oidc) -> Self {
        Self::with_tokens(TokenSource::Oidc(oidc))
    }

    /// OAUTHBEARER, with tokens for Amazon MSK's IAM access control. It needs the `aws` feature.
    pub fn msk_iam(iam: MskIam) -> Self {
        Self::with_tokens(TokenSource::MskIam(iam))
    }

    /// Not part of the API.
    #[doc(hidden)]
    pub fn with_tokens(source: TokenSource) -> Self {
        let source = Arc::new(source);
        let shared = source.clone();
        let call = move |request| Box::pin(ready(shared.fetch(&request).map_err(Into::into))) as _;
        let provider = Arc::new(TokenProvider::new(Box::new(call)));
        Self(Mechanism::OAuth { provider, timeout: PROVIDER_TIMEOUT, source: Some(source) })
    }

    /// Says that SCRAM's user and password are the id and HMAC of a delegation token (KIP-48).
    /// Other mechanisms have no use for it.
    #[must_use]
    pub fn delegation_token(self) -> Self {
        let Mechanism::Scram(account) = &self.0 else { return self };
        let mut account = ScramAccount::new(account.hash, account.credentials.clone());
        account.is_token = true;
        Self(Mechanism::Scram(Arc::new(account)))
    }

    /// How long an OAUTHBEARER provider may take: 8 s unless set. Keep it under the connect
    /// timeout, which covers the whole login. Other mechanisms have no use for it.
    #[must_use]
    pub fn provider_timeout(mut self, limit: Duration) -> Self {
        if let Mechanism::OAuth { timeout, .. } = &mut self.0 {
            *timeout = limit;
        }
        self
    }

    /// The mechanism's name, such as `SCRAM-SHA-512`.
    pub fn mechanism(&self) -> &'static str {
        match &self.0 {
            Mechanism::Plain(_) => "PLAIN",
            Mechanism::Scram(account) => account.hash.mechanism(),
            Mechanism::OAuth { .. } => "OAUTHBEARER",
        }
    }

    fn scram(hash: ScramHash, credentials: Credentials) -> Self {
        Self(Mechanism::Scram(Arc::new(ScramAccount::new(hash, credentials))))
    }

    pub(in crate::security) fn check(&self) -> Result<()> {
        let Credentials { user, password } = match &self.0 {
            Mechanism::Plain(credentials) => credentials,
            Mechanism::Scram(account) => &account.credentials,
            Mechanism::OAuth { source, .. } => return source.iter().try_for_each(|it| it.check()),
        };
        for (name, value) in [("user name", user), ("password", &password.0)] {
            if value.is_empty() || value.contains('\0') {
                let mechanism = self.mechanism();
                let message = format!("the {name} for SASL {mechanism} is empty or holds a NUL");
                return Err(Error::new(ErrorKind::Config, message));
            }
        }
        Ok(())
    }
}
