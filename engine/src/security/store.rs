//! Where certificates and keys come from.

use std::fmt;
use std::path::PathBuf;

use super::secret::{Secret, is_quotable_path};

/// Certificates, a private key, or both: PEM, PKCS12, JKS, JCEKS or one DER certificate.
///
/// The format is told from the bytes, not from the file's name. A store holds up to 4 MiB.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub struct KeyStore {
    pub(super) source: StoreSource,
    pub(super) password: Option<Secret>,
    pub(super) key_password: Option<Secret>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(super) enum StoreSource {
    Path(PathBuf),
    Inline(Vec<u8>),
}

impl KeyStore {
    /// A file, or a directory of certificates. Each new connection reads it again, so it can be
    /// replaced while the producer runs.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::of(StoreSource::Path(path.into()))
    }

    /// The contents of a store. PEM may have its line breaks replaced by spaces.
    pub fn inline(contents: impl Into<Vec<u8>>) -> Self {
        Self::of(StoreSource::Inline(contents.into()))
    }

    /// The password of the store, and of its key unless [`key_password`](Self::key_password) is set.
    #[must_use]
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(Secret(password.into())), ..self }
    }

    /// The password of the private key, where the store has another.
    #[must_use]
    pub fn key_password(self, password: impl Into<String>) -> Self {
        Self { key_password: Some(Secret(password.into())), ..self }
    }

    fn of(source: StoreSource) -> Self {
        Self { source, password: None, key_password: None }
    }
}

impl fmt::Debug for StoreSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) if is_quotable_path(&path.to_string_lossy()) => path.fmt(f),
            Self::Path(_) => f.write_str("[hidden: it may hold a secret]"),
            Self::Inline(_) => f.write_str("[inline]"),
        }
    }
}
