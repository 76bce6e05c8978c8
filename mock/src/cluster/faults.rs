//! Making the cluster misbehave.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::require;
use crate::model::{MAX_FRAME, rate_limiter::RateLimiter};
use crate::{Api, Cluster, Effect, Error, Fault, Resource};

impl Cluster {
    /// Arms a fault. When several match a request, only the oldest strikes it.
    ///
    /// # Panics
    /// If it could never strike: its broker is unknown, or it lies about batches outside Produce.
    #[track_caller]
    pub fn inject(&self, fault: Fault) {
        let is_lie =
            matches!(fault.effect, Effect::LoseBatch | Effect::RepeatBatch | Effect::ReorderBatch);
        assert!(!is_lie || fault.api == Api::Produce, "{:?} strikes only Produce", fault.effect);
        if let Some(Err(unknown)) = fault.broker.map(|broker| self.address(broker)) {
            panic!("{unknown}");
        }
        if fault.times > 0 {
            self.change_state(|state| state.faults.push(fault));
        }
    }

    /// Lets every request and reply that is held now go on, in the order of their connections.
    pub fn release(&self) {
        self.change(|model| model.release());
    }

    /// Disarms every fault, releases what is held, and ends delays, pauses, ceilings and the quota.
    /// Brokers, leaders, denials, and limits on versions and sizes stay as they are.
    pub fn clear_faults(&self) {
        self.change(|model| {
            model.state.faults.clear();
            model.state.capacity = RateLimiter::default();
            for broker in model.state.brokers.iter_mut() {
                (broker.delay, broker.one_way, broker.paused_until) = Default::default();
                (broker.capacity, broker.quota) = Default::default();
            }
            model.release();
            model.reschedule();
        });
    }

    /// Closes every connection to a broker, which keeps running.
    pub fn disconnect_broker(&self, broker: i32) -> Result<(), Error> {
        self.change(|model| {
            model.state.brokers.find_mut(broker)?;
            model.disconnect(broker);
            Ok(())
        })
    }

    /// Makes a broker take this long over each request but ApiVersions.
    pub fn set_broker_delay(&self, broker: i32, delay: Duration) -> Result<(), Error> {
        self.change_state(|state| state.brokers.find_mut(broker).map(|broker| broker.delay = delay))
    }

    /// Puts a network with this round trip between a broker and its clients. Bytes and closes take
    /// half of it in each direction, and stay in order. Those already on their way keep their time.
    pub fn set_network_delay(&self, broker: i32, round_trip: Duration) -> Result<(), Error> {
        self.change_state(|state| {
            state.brokers.find_mut(broker).map(|it| it.one_way = round_trip / 2)
        })
    }

    /// Freezes every broker for a while: connections are accepted, but nothing runs or is answered.
    pub fn pause(&self, time: Duration) {
        self.change(|model| {
            let until = model.state.now.saturating_add(time);
            model.state.brokers.iter_mut().for_each(|broker| broker.paused_until = until);
            model.reschedule();
        });
    }

    /// Freezes one broker for a while, as [`pause`](Self::pause) does.
    pub fn pause_broker(&self, broker: i32, time: Duration) -> Result<(), Error> {
        self.change(|model| {
            model.state.brokers.find_mut(broker)?.paused_until =
                model.state.now.saturating_add(time);
            model.reschedule();
            Ok(())
        })
    }

    /// Caps the records per second that the whole cluster acknowledges; the excess queues. `None` lifts the cap.
    pub fn set_capacity(&self, records_per_second: impl Into<Option<u64>>) -> Result<(), Error> {
        let rate = positive(records_per_second.into())?;
        self.change_state(|state| state.capacity = RateLimiter::new(rate));
        Ok(())
    }

    /// Caps one broker, as [`set_capacity`](Self::set_capacity) does the cluster.
    pub fn set_broker_capacity(
        &self,
        broker: i32,
        records_per_second: impl Into<Option<u64>>,
    ) -> Result<(), Error> {
        let rate = positive(records_per_second.into())?;
        self.change_state(|state| {
            state.brokers.find_mut(broker).map(|it| it.capacity = RateLimiter::new(rate))
        })
    }

    /// Gives each broker a quota of batch bytes per second, shared by all its clients. Above it, replies
    /// carry a throttle time for which the connection is not read (KIP-219). `None` lifts the quota.
    pub fn set_quota(&self, bytes_per_second: impl Into<Option<u64>>) -> Result<(), Error> {
        let rate = positive(bytes_per_second.into())?;
        self.change_state(|state| {
            state.brokers.iter_mut().for_each(|it| it.quota = RateLimiter::new(rate))
        });
        Ok(())
    }

    /// Sets `socket.request.max.bytes`, at most Kafka's default of 100 MiB. A larger request costs
    /// the client its connection, with no error code.
    pub fn set_max_request_size(&self, bytes: usize) -> Result<(), Error> {
        require(bytes <= MAX_FRAME, "the mock takes requests of at most 100 MiB")?;
        self.change_state(|state| state.max_request_size = bytes);
        Ok(())
    }

    /// Serves and advertises only those of [`Api::versions`] that lie in `versions`.
    pub fn limit_versions(&self, api: Api, versions: RangeInclusive<i16>) -> Result<(), Error> {
        let (min, max) = api.versions().into_inner();
        let limited = min.max(*versions.start())..=max.min(*versions.end());
        require(!limited.is_empty(), &format!("the mock serves {api:?} versions {min} to {max}"))?;
        self.change_state(|state| state.version_limits.insert(api, limited));
        Ok(())
    }

    /// Neither serves nor advertises this kind of request, as an older server would not.
    pub fn withdraw(&self, api: Api) {
        self.change_state(|state| state.withdrawn.insert(api));
    }

    /// Denies every client the use of a resource.
    pub fn deny(&self, resource: Resource<'_>) {
        self.change_state(|state| state.acls.set(resource, false));
    }

    /// Undoes [`deny`](Self::deny).
    pub fn allow(&self, resource: Resource<'_>) {
        self.change_state(|state| state.acls.set(resource, true));
    }

    /// Makes every partition forget the epochs and sequences of producers that have no transaction open there.
    pub fn expire_producers(&self) {
        self.change_state(|state| state.expire_producers(i64::MAX));
    }

    /// Makes the coordinator forget an idle transactional id. False if it is unknown or in a transaction.
    pub fn expire_transactional_id(&self, transactional_id: &str) -> bool {
        self.change_state(|state| state.transactions.expire(transactional_id))
    }

    /// Aborts an open transaction as if its timeout had passed. False if none is open.
    ///
    /// A producer that knows its transaction to be younger than that takes this for a fence.
    pub fn time_out_transaction(&self, transactional_id: &str) -> bool {
        self.change_state(|state| state.transactions.abort_open(state.now, transactional_id))
    }
}

fn positive(rate: Option<u64>) -> Result<Option<u64>, Error> {
    require(rate != Some(0), "a rate must be above 0; pass None to lift it").map(|()| rate)
}
