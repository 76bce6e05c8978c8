//! The token providers that are built in. Their settings are there in every build.

#[cfg(feature = "oidc")]
mod https;
#[cfg(feature = "oidc")]
mod jwt;
#[cfg(feature = "aws")]
mod msk_client;
mod msk_iam;
mod oidc;
#[cfg(feature = "oidc")]
mod oidc_client;
#[cfg(any(feature = "aws", feature = "oidc"))]
mod retry;
mod source;

pub use msk_iam::MskIam;
pub use oidc::Oidc;
pub use source::TokenSource;
