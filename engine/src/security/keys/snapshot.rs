//! The bytes of a store at one moment.

use std::fmt::Display;
use std::path::Path;
use std::{fs, io};

use super::entries::{Certificates, KeyAndChain, Selection};
use super::format::{self, Passwords};
use crate::files::{self, check_size};
use crate::security::store::{KeyStore, StoreSource};
use crate::{Error, ErrorKind, Result};

/// The limit on a store, or on all the files of a directory.
const MAX_MIB: usize = 4;

pub(in crate::security) struct StoreSnapshot {
    store: KeyStore,
    is_directory: bool,
    /// One, unless it is a directory.
    files: Vec<Vec<u8>>,
}

impl StoreSnapshot {
    pub fn take_all(stores: &[KeyStore]) -> Result<Vec<Self>> {
        stores.iter().cloned().map(Self::take).collect()
    }

    fn take(store: KeyStore) -> Result<Self> {
        let is_directory = matches!(&store.source, StoreSource::Path(path) if path.is_dir());
        let files = match &store.source {
            StoreSource::Inline(bytes) => {
                check_size(bytes.len(), MAX_MIB).map(|()| vec![bytes.clone()])
            }
            StoreSource::Path(path) if is_directory => read_directory(path),
            StoreSource::Path(path) => files::read_regular(path, MAX_MIB).map(|bytes| vec![bytes]),
        };
        Ok(Self { files: files.map_err(|problem| error(&store, problem))?, store, is_directory })
    }

    /// At least one certificate.
    pub fn certificates(&self, selection: Selection) -> Result<Certificates> {
        let read = |bytes: &Vec<u8>| format::certificates(bytes, self.passwords(), selection);
        let certificates = match self.is_directory {
            false => read(&self.files[0]).map_err(|problem| self.error(problem))?,
            // Such directories hold other things too: revocation lists, passwords, a README.
            true => self.files.iter().flat_map(read).flatten().collect(),
        };
        if certificates.is_empty() {
            return Err(self.error("it holds no certificate"));
        }
        Ok(certificates)
    }

    /// At least one.
    pub fn identities(&self) -> Result<Vec<KeyAndChain>> {
        let ([bytes], false) = (&self.files[..], self.is_directory) else {
            return Err(self.error("it is a directory; name the file that holds the key"));
        };
        let found = format::identities(bytes, self.passwords()).map_err(|p| self.error(p))?;
        if found.is_empty() {
            return Err(self.error(
                "it holds no private key: is it the trust store, or is the key in another file?",
            ));
        }
        Ok(found)
    }

    pub fn error(&self, problem: impl Display) -> Error {
        error(&self.store, problem)
    }

    fn passwords(&self) -> Passwords<'_> {
        let KeyStore { password, key_password, .. } = &self.store;
        let [store, key] = [password, key_password].map(|p| p.as_ref().map(|p| p.0.as_str()));
        Passwords { store, key }
    }
}

impl PartialEq for StoreSnapshot {
    fn eq(&self, other: &Self) -> bool {
        self.files == other.files
    }
}

fn error(store: &KeyStore, problem: impl Display) -> Error {
    Error::new(ErrorKind::Config, format!("cannot use the TLS store {:?}: {problem}", store.source))
}

fn read_directory(path: &Path) -> io::Result<Vec<Vec<u8>>> {
    let mut paths: Vec<_> = fs::read_dir(path)?.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    let (mut contents, mut size) = (Vec::new(), 0);
    for path in paths {
        match files::read_regular(&path, MAX_MIB) {
            Ok(bytes) => {
                size += bytes.len();
                contents.push(bytes);
            }
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error),
            Err(error) => tracing::debug!(?path, %error, "skipped in a certificate directory"),
        }
        check_size(size, MAX_MIB)?;
    }
    Ok(contents)
}
