//! Sends that wait for memory, and whose turn it is.
//!
//! Each waits in the line of its lane and partition, which keeps records in order. The first of a
//! line also waits in the queue of its cause. So no send waits for another's.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;

use smallvec::SmallVec;

use super::convoy::{Convoy, task_id};
use super::shares::{Charge, Share, Shares};
use super::sync::Wakeups;

/// Sends are numbered as they start to wait. One that has not is behind them all.
pub const NEWCOMER: u64 = u64::MAX;

/// A future that was woken is overdue at this review, if it has not been polled.
const REVIEWS: u8 = 2;

/// Two yields span one whole poll of a task, whatever the order of the futures in it.
const YIELDS: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub topic: u32,
    pub lane: u64,
    /// `None` for a record that may go to any, and so is ahead of later sends for all of them.
    pub partition: Option<u32>,
}

/// What has too little room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Budget,
    Share(Share),
}

/// Who asks for memory.
pub enum Caller<'a> {
    TrySend,
    /// With its task, if it is a future. If it is refused, it asks again at once as `Waiting`.
    FirstAttempt(Option<usize>),
    Waiting(&'a mut Turn, &'a Waker),
}

/// What a send keeps while it waits.
pub struct Turn {
    pub number: u64,
    /// A blocked thread is sure to come when it is woken, and a future is not.
    pub is_future: bool,
    /// The last wake-up of the sends that it is about to pass, and how often it has yielded since.
    yields: (u64, u8),
}

/// Why a send is not admitted.
pub enum Wait {
    /// An earlier send may go to the same partition.
    Behind,
    /// Those ahead seem not to be polled. It lets its executor run, in case they are.
    Yield,
    /// Room for any one of these, each in its share's queue. With none, it waits for metadata.
    Room(SmallVec<[(Share, Charge); 1]>),
}

#[derive(Default)]
pub struct BudgetWaiters {
    all: BTreeMap<u64, Waiter>,
    lines: BTreeSet<(Line, u64)>,
    queues: BTreeMap<(Cause, u64), Charge>,
    /// By the line for any partition.
    convoys: BTreeMap<Line, Convoy>,
    /// Numbers both sends and wake-ups.
    counter: u64,
    /// Since the last review, which leaves this set if some are still to be polled.
    pub has_woken_futures: bool,
}

struct Waiter {
    line: Line,
    waker: Waker,
    is_future: bool,
    is_watched: bool,
    state: WaiterState,
}

enum WaiterState {
    Behind,
    Queued(SmallVec<[Cause; 1]>),
    /// The memory that it was granted is charged already, so that no later send takes it.
    Woken {
        id: u64,
        grant: Option<Charge>,
        reviews: u8,
    },
}

impl Turn {
    pub fn new() -> Self {
        Self { number: NEWCOMER, is_future: true, yields: (0, 0) }
    }
}

impl Wait {
    pub const METADATA: Self = Self::Room(SmallVec::new_const());
}

impl Caller<'_> {
    /// For a future's first attempt.
    #[inline(always)]
    pub fn new_task(&self) -> Option<usize> {
        if let Self::FirstAttempt(task) = self { *task } else { None }
    }

    pub fn waker(&self) -> Option<&Waker> {
        if let Self::Waiting(_, waker) = self { Some(waker) } else { None }
    }

    #[inline(always)]
    pub fn number(&self) -> u64 {
        if let Self::Waiting(turn, _) = self { turn.number } else { NEWCOMER }
    }
}

impl Line {
    fn any_partition(self) -> Self {
        Self { partition: None, ..self }
    }

    fn last_partition(self) -> Self {
        Self { partition: Some(u32::MAX), ..self }
    }
}

impl BudgetWaiters {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn numbers(&self, from: Line, to: Line, before: u64) -> impl Iterator<Item = u64> {
        self.lines.range((from, 0)..(to, before)).map(|(_, number)| *number)
    }

    /// Whether the line has a send that this one must not pass.
    ///
    /// A newcomer passes blocked threads that have room. Their calls and its own overlap, so none
    /// has a claim to be first, and waiting would cost a switch of threads for every record.
    #[inline]
    pub fn holds_back(&self, line: Line, number: u64) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut ahead = self.numbers(line, line, number).map(|number| &self.all[&number]);
        ahead.next().is_some_and(|first| {
            number != NEWCOMER
                || first.is_future
                || !matches!(first.state, WaiterState::Woken { .. })
                || ahead.any(|waiter| waiter.is_future)
        })
    }

    /// Whether the task may go on past other tasks' sends for the topic.
    pub fn has_pass(&mut self, line: Line, task: usize) -> bool {
        let (any, Self { all, lines, convoys, .. }) = (line.any_partition(), self);
        let is_waiting = || {
            let mut sends = lines.range((any, 0)..(line.last_partition(), NEWCOMER));
            sends.any(|(_, number)| task_id(&all[number].waker) == task)
        };
        convoys.get_mut(&any).is_some_and(|convoy| convoy.has_pass(task, is_waiting))
    }

    /// A future that has room and is not polled loses its place here: if it is overdue, or if its
    /// own task goes on without it.
    pub fn check_turn(
        &mut self,
        line: Line,
        caller: &mut Caller<'_>,
        (shares, wakeups): (&mut Shares, &mut Wakeups),
    ) -> Result<(), Wait> {
        let (number, mut unpolled, mut last_woken) = (caller.number(), Vec::new(), 0);
        let has_pass = caller.new_task().is_some_and(|task| self.has_pass(line, task));
        let lines = [Some(line.any_partition()), line.partition.map(|_| line)];
        for line in lines.into_iter().flatten().filter(|line| self.holds_back(*line, number)) {
            for ahead in self.numbers(line, line, number) {
                let Waiter { waker, state: WaiterState::Woken { id, reviews, .. }, .. } =
                    &self.all[&ahead]
                else {
                    return Err(Wait::Behind);
                };
                if has_pass {
                    break;
                }
                let is_own = matches!(caller, Caller::Waiting(_, own) if own.will_wake(waker));
                if *reviews < REVIEWS && !is_own {
                    return Err(Wait::Behind);
                }
                unpolled.push(ahead);
                last_woken = last_woken.max(*id);
            }
        }
        match caller {
            _ if unpolled.is_empty() => {}
            Caller::FirstAttempt(_) => return Err(Wait::Yield),
            Caller::Waiting(Turn { is_future: true, yields: (since, yields), .. }, _) => {
                *yields =
                    if mem::replace(since, last_woken) == last_woken { *yields + 1 } else { 0 };
                if *yields < YIELDS {
                    return Err(Wait::Yield);
                }
            }
            _ => {}
        }
        // The last first, so that none of them is woken for its turn.
        unpolled.into_iter().rev().for_each(|number| self.leave(number, shares, wakeups));
        Ok(())
    }

    /// Notes a poll that nothing here has asked for.
    pub fn on_polled(&mut self, turn: &Turn, waker: &Waker, wakeups: &mut Wakeups) {
        let Some(waiter) = self.all.get_mut(&turn.number).filter(|it| it.is_future) else { return };
        let is_woken = matches!(waiter.state, WaiterState::Woken { .. });
        if !is_woken || task_id(&waiter.waker) != task_id(waker) {
            let convoy = self.convoys.get_mut(&waiter.line.any_partition()).expect("it has a send");
            convoy.watched += usize::from(!mem::replace(&mut waiter.is_watched, true));
            convoy.end_passes(wakeups);
        }
    }

    /// Takes the send out of its queues for an attempt, and gives back what it was granted.
    pub fn withdraw(&mut self, number: u64, shares: &mut Shares) -> Option<Charge> {
        match mem::replace(&mut self.all.get_mut(&number)?.state, WaiterState::Behind) {
            WaiterState::Behind => {}
            WaiterState::Queued(queues) => {
                queues.into_iter().for_each(|cause| _ = self.queues.remove(&(cause, number)));
            }
            WaiterState::Woken { grant, .. } => return grant.inspect(|it| shares.remove(*it)),
        }
        None
    }

    /// Has a send wait, after an attempt. One that has waited before keeps its number.
    pub fn wait(
        &mut self,
        (turn, waker): (&mut Turn, &Waker),
        (line, wait): (Line, Wait),
        wakeups: &mut Wakeups,
    ) {
        if turn.number == NEWCOMER {
            self.counter += 1;
            turn.number = self.counter;
        }
        let &mut Turn { number, is_future, .. } = turn;
        let is_watched = self.all.get(&number).is_some_and(|old| old.is_watched);
        let (waker, state) = (waker.clone(), WaiterState::Behind);
        let convoy = self.convoys.entry(line.any_partition()).or_default();
        convoy.on_waiting(task_id(&waker), wakeups);
        let old = self.all.insert(number, Waiter { line, waker, is_future, is_watched, state });
        convoy.waiting += usize::from(old.is_none());
        if old.as_ref().is_none_or(|old| old.line != line) {
            self.lines.insert((line, number));
            old.as_ref().inspect(|old| self.leave_line(old.line, number, wakeups));
        }
        wakeups.discard(old.map(|old| old.waker));
        match wait {
            Wait::Behind => {}
            Wait::Yield => self.wake(number, None, wakeups),
            Wait::Room(charges) => {
                let waiter = self.all.get_mut(&number).expect("added above");
                waiter.state = WaiterState::Queued(SmallVec::new());
                for (share, charge) in charges {
                    self.enqueue(Cause::Share(share), number, charge);
                }
            }
        }
    }

    pub fn leave_admitted(&mut self, number: u64, shares: &mut Shares, wakeups: &mut Wakeups) {
        if let Some(Waiter { line, waker, is_future: true, .. }) = self.all.get(&number) {
            let convoy = self.convoys.get_mut(&line.any_partition()).expect("it has a send");
            convoy.on_admitted(waker, wakeups);
        }
        self.leave(number, shares, wakeups);
    }

    pub fn leave(&mut self, number: u64, shares: &mut Shares, wakeups: &mut Wakeups) {
        self.withdraw(number, shares);
        if let Some(waiter) = self.all.remove(&number) {
            self.leave_line(waiter.line, number, wakeups);
            wakeups.discard(Some(waiter.waker));
            let any = waiter.line.any_partition();
            let convoy = self.convoys.get_mut(&any).expect("it had a send");
            convoy.waiting -= 1;
            convoy.watched -= usize::from(waiter.is_watched);
            if convoy.waiting == 0 {
                convoy.end_passes(wakeups);
                self.convoys.remove(&any);
            }
        }
    }

    /// Wakes the first of each line that the send may have held back.
    fn leave_line(&mut self, line: Line, number: u64, wakeups: &mut Wakeups) {
        self.lines.remove(&(line, number));
        let any = line.any_partition();
        let first_for_any = self.first_in_line(any);
        if first_for_any < number {
            return;
        }
        self.wake(first_for_any, None, wakeups);
        let mut next = line.partition.map(|_| line).or_else(|| self.line_after(any));
        while let Some(held_back) = next {
            let first = self.first_in_line(held_back);
            if first < first_for_any && matches!(self.all[&first].state, WaiterState::Behind) {
                self.wake(first, None, wakeups);
            }
            next = if line == any { self.line_after(held_back) } else { None };
        }
    }

    /// Those that are overdue do not count, since the next passes them.
    fn first_in_line(&self, line: Line) -> u64 {
        let is_overdue = |number: &u64| {
            matches!(self.all[number].state, WaiterState::Woken { reviews: REVIEWS, .. })
        };
        self.numbers(line, line, NEWCOMER).find(|number| !is_overdue(number)).unwrap_or(NEWCOMER)
    }

    /// The next of the same lane and topic.
    fn line_after(&self, line: Line) -> Option<Line> {
        let later = self.lines.range((line, NEWCOMER)..=(line.last_partition(), NEWCOMER));
        later.map(|(line, _)| *line).next()
    }

    /// Has it try again, unless it has been woken already.
    pub fn wake(&mut self, number: u64, grant: Option<Charge>, wakeups: &mut Wakeups) {
        let is_asleep = |waiter: &&mut Waiter| !matches!(waiter.state, WaiterState::Woken { .. });
        let Some(waiter) = self.all.get_mut(&number).filter(is_asleep) else { return };
        self.counter += 1;
        let woken = WaiterState::Woken { id: self.counter, grant, reviews: 0 };
        if let WaiterState::Queued(queues) = mem::replace(&mut waiter.state, woken) {
            queues.into_iter().for_each(|cause| _ = self.queues.remove(&(cause, number)));
        }
        self.has_woken_futures |= waiter.is_future;
        wakeups.add([waiter.waker.clone()]);
    }

    fn wake_each(&mut self, numbers: Vec<u64>, wakeups: &mut Wakeups) {
        numbers.into_iter().for_each(|number| self.wake(number, None, wakeups));
    }

    fn enqueue(&mut self, cause: Cause, number: u64, charge: Charge) {
        if let Some(Waiter { state: WaiterState::Queued(queues), .. }) = self.all.get_mut(&number) {
            queues.push(cause);
            self.queues.insert((cause, number), charge);
        }
    }

    /// For a send whose share has made all the room that it can.
    pub fn move_to_budget_queue(&mut self, share: Share, number: u64) {
        if let Some(charge) = self.queues.remove(&(Cause::Share(share), number)) {
            self.enqueue(Cause::Budget, number, charge);
        }
    }

    /// Those that wait for this cause, the oldest first.
    #[inline]
    pub fn queue(&self, cause: Cause) -> impl Iterator<Item = (u64, Charge)> {
        let queue = self.queues.range((cause, 0)..(cause, NEWCOMER));
        queue.map(|((_, number), charge)| (*number, *charge))
    }

    /// The next share that has a queue.
    pub fn share_after(&self, cause: Cause) -> Option<Share> {
        match self.queues.range((cause, NEWCOMER)..).next()? {
            ((Cause::Share(share), _), _) => Some(*share),
            ((Cause::Budget, _), _) => None,
        }
    }

    /// Wakes the first of each of the topic's lines, since its leaders or shares have changed.
    pub fn wake_topic(&mut self, topic: u32, wakeups: &mut Wakeups) {
        let from = Line { topic, lane: 0, partition: None };
        let to = Line { lane: u64::MAX, ..from }.last_partition();
        let first = |number: &u64| self.is_first_in_line(*number);
        let firsts = Vec::from_iter(self.numbers(from, to, NEWCOMER).filter(first));
        self.wake_each(firsts, wakeups);
    }

    /// Wakes those that may choose another broker.
    pub fn wake_keyless(&mut self, wakeups: &mut Wakeups) {
        let keyless = self.lines.iter().filter(|(line, _)| line.partition.is_none());
        let firsts = keyless.map(|(_, number)| *number).filter(|it| self.is_first_in_line(*it));
        self.wake_each(firsts.collect(), wakeups);
    }

    fn is_first_in_line(&self, number: u64) -> bool {
        let waiter = &self.all[&number];
        matches!(waiter.state, WaiterState::Queued(_)) || self.first_in_line(waiter.line) == number
    }

    pub fn wake_queue(&mut self, cause: Cause, wakeups: &mut Wakeups) {
        self.wake_each(self.queue(cause).map(|(number, _)| number).collect(), wakeups);
    }

    pub fn wake_all(&mut self, wakeups: &mut Wakeups) {
        self.wake_each(self.all.keys().copied().collect(), wakeups);
    }

    /// The count of partitions has changed, so each of the lane's sends for the topic may go to any.
    pub fn forget_partitions(&mut self, line: Line, wakeups: &mut Wakeups) {
        let any = line.any_partition();
        for number in Vec::from_iter(self.numbers(any, line.last_partition(), NEWCOMER)) {
            let waiter = self.all.get_mut(&number).expect("a send in a line");
            self.lines.remove(&(mem::replace(&mut waiter.line, any), number));
            self.lines.insert((any, number));
        }
        let first = self.numbers(any, any, NEWCOMER).next();
        first.inspect(|first| self.wake(*first, None, wakeups));
    }

    /// Takes their memory back from futures that are overdue, and wakes all those behind them, so
    /// that any number of unpolled futures are found at once.
    pub fn review(&mut self, shares: &mut Shares, wakeups: &mut Wakeups) {
        self.has_woken_futures = false;
        let mut overdue = BTreeSet::new();
        for Waiter { line, state, .. } in self.all.values_mut().filter(|it| it.is_future) {
            if let WaiterState::Woken { grant, reviews: reviews @ ..REVIEWS, .. } = state {
                *reviews += 1;
                self.has_woken_futures |= *reviews < REVIEWS;
                if *reviews == REVIEWS {
                    grant.take().inspect(|grant| shares.remove(*grant));
                    overdue.insert(line.any_partition());
                }
            }
        }
        let lines = overdue.iter().map(|any| self.numbers(*any, any.last_partition(), NEWCOMER));
        let is_behind = |number: &u64| matches!(self.all[number].state, WaiterState::Behind);
        let mut behind = Vec::from_iter(lines.flatten().filter(is_behind));
        behind.sort_unstable();
        self.wake_each(behind, wakeups);
    }
}
