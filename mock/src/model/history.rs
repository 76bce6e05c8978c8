//! What the cluster has seen, for inspection.

use std::collections::{BTreeMap, VecDeque};

use crate::{Api, Counters, Login, Request};

/// How many requests, and how many logins, are remembered.
const HISTORY: usize = 10_000;

#[derive(Default)]
pub(crate) struct History {
    pub counters: Counters,
    pub request_counts: BTreeMap<Api, u64>,
    pub requests: VecDeque<Request>,
    pub logins: VecDeque<Login>,
}

impl History {
    pub fn request(&mut self, request: Request) {
        *self.request_counts.entry(request.api).or_default() += 1;
        push_bounded(&mut self.requests, request);
    }

    pub fn login(&mut self, login: Login) {
        push_bounded(&mut self.logins, login);
    }
}

fn push_bounded<T>(history: &mut VecDeque<T>, entry: T) {
    if history.len() == HISTORY {
        history.pop_front();
    }
    history.push_back(entry);
}
