//! Which built-in provider gives the tokens.

use std::fmt;
use std::time::Duration;

use super::{MskIam, Oidc};
use crate::security::sasl::oauth::Token;
use crate::security::sasl::provider::TokenRequest;
use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub enum TokenSource {
    Oidc(Oidc),
    MskIam(MskIam),
    /// JWTs with no signature, which a broker takes only in development (KIP-255).
    Unsecured {
        claims: Vec<(String, String)>,
        lifetime: Duration,
        extensions: Vec<(String, String)>,
    },
}

impl TokenSource {
    pub(in crate::security) fn check(&self) -> Result<()> {
        let (feature, is_built) = match self {
            Self::MskIam(_) => ("aws", cfg!(feature = "aws")),
            _ => ("oidc", cfg!(feature = "oidc")),
        };
        match self {
            _ if !is_built => {
                let message = format!("this login needs kring's Cargo feature `{feature}`");
                Err(Error::new(ErrorKind::Config, message))
            }
            #[cfg(feature = "oidc")]
            Self::Oidc(oidc) => super::oidc_client::check(oidc),
            _ => Ok(()),
        }
    }

    /// It blocks, for no longer than the request allows.
    #[cfg_attr(not(any(feature = "aws", feature = "oidc")), allow(unused_variables))]
    pub(in crate::security::sasl) fn fetch(&self, request: &TokenRequest) -> Result<Token, String> {
        match self {
            #[cfg(feature = "oidc")]
            Self::Oidc(oidc) => super::oidc_client::fetch(oidc, request),
            #[cfg(feature = "oidc")]
            Self::Unsecured { claims, lifetime, extensions } => {
                let token = super::jwt::unsecured(claims, *lifetime);
                Ok(extensions
                    .iter()
                    .fold(token, |token, (name, value)| token.extension(name, value)))
            }
            #[cfg(feature = "aws")]
            Self::MskIam(iam) => super::msk_client::fetch(iam, request),
            #[allow(unreachable_patterns, reason = "reached when a feature is off")]
            _ => Err("it is not compiled in".into()),
        }
    }
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Oidc(oidc) => oidc.fmt(f),
            Self::MskIam(iam) => iam.fmt(f),
            Self::Unsecured { .. } => f.write_str("Unsecured"),
        }
    }
}
