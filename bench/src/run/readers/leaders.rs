//! Where partitions are led, looked up on a thread of its own so that no reader waits for it.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use kring_engine::Settings;

use crate::admin::{Admin, ClusterMetadata};

const PAUSE: Duration = Duration::from_millis(50);

/// The thread ends once this is dropped.
pub struct Leaders {
    latest: Arc<Mutex<Arc<ClusterMetadata>>>,
    wanted: SyncSender<()>,
}

impl Leaders {
    pub fn start(settings: &Settings, first: &ClusterMetadata) -> io::Result<Self> {
        let mut settings = settings.clone();
        // The broker that has gone may be the only one that the user named.
        settings.bootstrap.extend(first.brokers.iter().map(|(_, address)| address.clone()));
        let latest = Arc::new(Mutex::new(Arc::new(first.clone())));
        let (wanted, requests) = mpsc::sync_channel(1);
        let (names, published) = (first.names(), latest.clone());
        thread::Builder::new().name("reader-leaders".into()).spawn(move || {
            let mut admin = Admin::new(settings);
            for () in requests {
                if let Ok(metadata) = admin.describe_once(&names) {
                    *published.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(metadata);
                }
                thread::sleep(PAUSE);
            }
        })?;
        Ok(Self { latest, wanted })
    }

    pub fn refresh(&self) {
        let _ = self.wanted.try_send(());
    }

    /// Another `Arc` after each refresh, even if nothing has moved.
    pub fn latest(&self) -> Arc<ClusterMetadata> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
