//! The label that tells a producer from the others of its process.

use crate::security::fork::{PerProcess, Process};

static IN_USE: PerProcess<Vec<String>> = PerProcess::empty();

pub struct ProducerName(String, Process);

impl ProducerName {
    /// The id, with the lowest number that is free if another producer has that name.
    pub fn claim(id: &str) -> Self {
        let process = Process::current();
        let mut in_use = IN_USE.lock();
        let mut names = [id.into()].into_iter().chain((2..).map(|number| format!("{id}#{number}")));
        let (at, name) = (names.find_map(|name| Some((in_use.binary_search(&name).err()?, name))))
            .expect("there is no last number");
        in_use.insert(at, name.clone());
        Self(name, process)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Drop for ProducerName {
    fn drop(&mut self) {
        if self.1.is_current() {
            IN_USE.lock().retain(|name| *name != self.0);
        }
    }
}
