//! The settings of a login by OpenID Connect.

use std::time::Duration;

use crate::security::Tls;
use crate::security::secret::Secret;

/// Tokens by OAuth's client credentials grant (KIP-768), for [`Sasl::oidc`](crate::security::Sasl::oidc).
/// `Debug` hides the secrets.
///
/// A failed connection, or a status of 408, 429 or 5xx, is tried again within the
/// [provider's timeout](crate::security::Sasl::provider_timeout).
#[derive(Clone, Debug)]
#[must_use]
#[cfg_attr(not(feature = "oidc"), allow(dead_code))]
pub struct Oidc {
    pub(super) url: Secret,
    pub(super) client: [Secret; 2],
    pub(super) form: Vec<(&'static str, String)>,
    pub(super) extensions: Vec<(String, Secret)>,
    pub(super) tls: Tls,
    pub(super) url_encodes: bool,
    pub(super) uses_proxy: bool,
    pub(super) request_timeout: Duration,
    pub(super) backoff: Option<(Duration, Duration)>,
}

impl Oidc {
    /// The token endpoint is an `https` URL, or `http` on a network that you trust. A `file` URL
    /// names a file that holds a JWT, and needs no id or secret.
    pub fn new(
        token_endpoint: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        Self {
            url: Secret(token_endpoint.into()),
            client: [client_id.into(), client_secret.into()].map(Secret),
            form: vec![("grant_type", "client_credentials".into())],
            extensions: Vec::new(),
            tls: Tls::new(),
            url_encodes: false,
            uses_proxy: true,
            request_timeout: Duration::MAX,
            backoff: None,
        }
    }

    /// The scopes to ask for, with blanks between.
    pub fn scope(self, scope: impl Into<String>) -> Self {
        self.field("scope", scope.into())
    }

    /// The audience to ask for, which some servers need.
    pub fn audience(self, audience: impl Into<String>) -> Self {
        self.field("audience", audience.into())
    }

    /// Gives each token a [SASL extension](crate::security::Token::extension).
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), Secret(value.into())));
        self
    }

    /// TLS to the token endpoint. By default it trusts the system's roots, whatever brokers do.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls, ..self }
    }

    /// Whether the id and secret are URL-encoded within the `Authorization` header, as RFC 6749
    /// asks. Off by default, as in Java.
    pub fn url_encode(self, url_encodes: bool) -> Self {
        Self { url_encodes, ..self }
    }

    /// Whether an `https` endpoint is reached through `HTTPS_PROXY`, if that is set and `NO_PROXY`
    /// does not list it. On by default, as in librdkafka.
    pub fn use_proxy(self, uses_proxy: bool) -> Self {
        Self { uses_proxy, ..self }
    }

    /// The limit on one request. By default, 60% of the provider's timeout.
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// The first pause between attempts, which doubles, and the longest. Default 100 ms and 10 s.
    pub fn retry_backoff(self, first: Duration, longest: Duration) -> Self {
        Self { backoff: Some((first, longest)), ..self }
    }

    fn field(mut self, name: &'static str, value: String) -> Self {
        self.form.retain(|(other, _)| *other != name);
        self.form.push((name, value));
        self
    }
}
