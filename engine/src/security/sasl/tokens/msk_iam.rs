//! The settings of a login to Amazon MSK by IAM.

use crate::security::secret::Secret;

/// Whose AWS credentials sign the tokens of [`Sasl::msk_iam`](crate::security::Sasl::msk_iam).
/// `Debug` hides the secrets.
#[derive(Clone, Debug, Default)]
#[must_use]
#[cfg_attr(not(feature = "aws"), allow(dead_code))]
pub struct MskIam {
    pub(super) region: Option<String>,
    pub(super) profile: Option<String>,
    pub(super) keys: Option<([Secret; 2], Option<Secret>)>,
    pub(super) role: Option<String>,
    pub(super) role_session_name: Option<String>,
    pub(super) role_external_id: Option<Secret>,
    pub(super) sts_region: Option<String>,
}

impl MskIam {
    /// Takes credentials from the standard AWS chain: the environment, the shared files, a web
    /// identity, the container's role, and the instance's.
    pub fn new() -> Self {
        Self::default()
    }

    /// The cluster's region. By default it is the one in a broker's host name, or else that of
    /// `AWS_REGION` or the profile.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// Takes credentials from this profile of the shared files, and from nowhere else.
    pub fn profile(self, name: impl Into<String>) -> Self {
        Self { profile: Some(name.into()), ..self }
    }

    /// Takes these credentials, and no others.
    pub fn keys(
        self,
        access_key_id: impl Into<String>,
        secret_access_key: impl Into<String>,
        session_token: Option<String>,
    ) -> Self {
        let pair = [access_key_id.into(), secret_access_key.into()].map(Secret);
        Self { keys: Some((pair, session_token.map(Secret))), ..self }
    }

    /// Uses the credentials only to assume the role with this ARN.
    pub fn role(self, arn: impl Into<String>) -> Self {
        Self { role: Some(arn.into()), ..self }
    }

    /// The name of the role's sessions. Default `kring`.
    pub fn role_session_name(self, name: impl Into<String>) -> Self {
        Self { role_session_name: Some(name.into()), ..self }
    }

    /// The external id that the role's trust policy asks for.
    pub fn role_external_id(self, id: impl Into<String>) -> Self {
        Self { role_external_id: Some(Secret(id.into())), ..self }
    }

    /// The region in which the role is assumed. By default, the cluster's.
    pub fn sts_region(self, region: impl Into<String>) -> Self {
        Self { sts_region: Some(region.into()), ..self }
    }
}
