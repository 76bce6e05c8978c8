//! All that one thread runs: a shard, and on the first core the tasks that serve every shard.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use crate::io_event::{Action, ConnectionId, Event, Machine};
use crate::metadata::MetadataTask;
use crate::network::Context;
use crate::producer::Shard;
use crate::runtime::exit::out_of_reach;
use crate::runtime::flush_tracker::Barrier;
use crate::runtime::hub::{Hub, closed};
use crate::runtime::inbox::Mail;
use crate::runtime::lifecycle::Stage;
use crate::runtime::sync::Wakeups;
use crate::time::Time;
use crate::txn::TransactionManager;
use crate::{Error, ErrorKind};

pub struct Sender {
    hub: Arc<Hub>,
    index: usize,
    cx: Context,
    shard: Shard,
    tasks: Option<Tasks>,
    mail: Vec<Mail>,
    is_finished: bool,
}

struct Tasks {
    cluster: MetadataTask,
    coordinator: Option<TransactionManager>,
    waker: Waker,
    /// Once the producer is closing.
    drain: Option<Barrier>,
}

impl Sender {
    pub fn new(hub: Arc<Hub>, index: usize) -> Self {
        let mut cx = Context::new(hub.settings.clone(), hub.clock.now(), hub.seed());
        let tasks = (index == 0).then(|| {
            let waker = Waker::from(Arc::new(Nudge(Arc::downgrade(&hub))));
            let _ = hub.unread_failures.reminder.set(waker.clone());
            let is_transactional = hub.transactional_id.is_some();
            let coordinator = is_transactional
                .then(|| TransactionManager::new(hub.clone(), &mut cx, waker.clone()));
            Tasks {
                cluster: MetadataTask::new(hub.clone(), &mut cx),
                coordinator,
                waker,
                drain: None,
            }
        });
        let shard = Shard::new(hub.clone(), index);
        Self { hub, index, cx, shard, tasks, mail: Vec::new(), is_finished: false }
    }

    fn read_mail(&mut self) {
        self.hub.mailboxes[self.index].collect(self.cx.now, &mut self.mail);
        for mail in self.mail.drain(..) {
            match (mail, &mut self.tasks) {
                (Mail::Shard(mail), _) => self.shard.on_mail(&mut self.cx, mail),
                (Mail::Cluster(mail), Some(tasks)) => tasks.cluster.on_mail(&mut self.cx, mail),
                (Mail::Coordinator(mail), Some(Tasks { coordinator: Some(coordinator), .. })) => {
                    coordinator.on_mail(&mut self.cx, mail);
                }
                (Mail::Nudge | Mail::Cluster(_) | Mail::Coordinator(_), _) => {}
            }
        }
    }

    /// An exit does not wait for a cluster that cannot be reached.
    fn check_reach(&self) {
        let Some(Tasks { cluster, coordinator, .. }) = &self.tasks else { return };
        let mut contacts =
            coordinator.iter().map(TransactionManager::contact).chain([&cluster.contact]);
        if let Some(contact) = contacts.find(|contact| contact.has_tried_all(&self.hub)) {
            self.hub.stop(&out_of_reach(contact.link.last_error().cloned()));
        }
    }

    /// The first core decides when a closing producer is done, since the others may need it.
    fn drain(&mut self, deadline: Time) {
        let Some(tasks) = &mut self.tasks else { return };
        let barrier = tasks.drain.get_or_insert_with(|| self.hub.lanes.barrier(&self.hub));
        if barrier.is_done(Some(&tasks.waker)) && self.hub.desk.is_idle() {
            self.hub.stop(&closed());
        } else if self.cx.is_due(deadline) {
            let trouble = self.shard.trouble().or(tasks.cluster.contact.link.last_error());
            let message = "the producer was closed, and its time to deliver ran out";
            self.hub.stop(&Error::new(ErrorKind::Closed, message).after(trouble.cloned()));
        }
    }
}

impl Machine for Sender {
    fn on_event(&mut self, now: Time, id: ConnectionId, event: Event<'_>) {
        if self.is_finished {
            return;
        }
        self.cx.now = now;
        let link = self.tasks.as_mut().and_then(|Tasks { cluster, coordinator, .. }| {
            let mut links = coordinator
                .iter_mut()
                .flat_map(TransactionManager::links)
                .chain([&mut cluster.contact.link]);
            links.find(|link| link.owns(id))
        });
        match link {
            Some(link) => link.on_event(&mut self.cx, event),
            None => self.shard.on_event(&mut self.cx, id, event),
        }
    }

    fn turn(&mut self, now: Time) {
        if self.is_finished {
            return;
        }
        (self.cx.now, self.cx.deadline) = (now, Time::NEVER);
        self.read_mail();
        if let Stage::Stopping(cause) = self.hub.life.stage() {
            self.shard.abandon(&cause);
            self.is_finished = true;
            return;
        }
        self.shard.turn(&mut self.cx);
        if let Some(Tasks { cluster, coordinator, .. }) = &mut self.tasks {
            cluster.turn(&mut self.cx);
            if let Some(coordinator) = coordinator.as_mut().filter(|_| cluster.is_reached()) {
                coordinator.turn(&mut self.cx);
            }
            if let Some(due) = self.hub.unread_failures.log_if_due(now) {
                self.cx.wake_by(due);
            }
        }
        if self.hub.exit.has_begun() {
            self.check_reach();
        }
        if let Stage::Draining(deadline) = self.hub.life.stage() {
            self.drain(deadline);
        }
    }

    fn next_action(&mut self) -> Option<Action> {
        self.cx.actions.pop_front()
    }

    fn park(&mut self, waker: &Waker) -> Option<Time> {
        self.hub.mailboxes[self.index].park(waker, self.cx.deadline, self.shard.busy())
    }

    fn has_mail(&self) -> bool {
        self.hub.mailboxes[self.index].has_mail()
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }
}

struct Nudge(Weak<Hub>);

impl Wake for Nudge {
    fn wake(self: Arc<Self>) {
        if let Some(hub) = self.0.upgrade() {
            hub.first_mailbox().post(Mail::Nudge, &mut Wakeups::default());
        }
    }
}
