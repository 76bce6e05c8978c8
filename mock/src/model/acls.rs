//! What clients are denied.

use std::collections::{BTreeMap, BTreeSet};

use crate::Resource;
use crate::wire::Code;

/// Denied names, by the error code that refuses them.
#[derive(Default)]
pub(crate) struct Acls(BTreeMap<i16, BTreeSet<String>>);

impl Acls {
    pub fn set(&mut self, resource: Resource<'_>, allowed: bool) {
        let (code, name) = refusal(resource);
        let denied = self.0.entry(code.code()).or_default();
        if allowed {
            denied.remove(name);
        } else {
            denied.insert(name.to_owned());
        }
    }

    pub fn check(&self, resource: Resource<'_>) -> Result<(), Code> {
        let (code, name) = refusal(resource);
        match self.0.get(&code.code()) {
            Some(denied) if denied.contains(name) => Err(code),
            _ => Ok(()),
        }
    }
}

fn refusal(resource: Resource<'_>) -> (Code, &str) {
    match resource {
        Resource::Topic(name) => (Code::TopicAuthorizationFailed, name),
        Resource::Group(name) => (Code::GroupAuthorizationFailed, name),
        Resource::IdempotentWrite => (Code::ClusterAuthorizationFailed, ""),
        Resource::TransactionalId(name) => (Code::TransactionalIdAuthorizationFailed, name),
    }
}
