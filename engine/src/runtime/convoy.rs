//! Ends a convoy: tasks that each send again as soon as they are admitted, and so never let their
//! line empty. Each record would then cost a switch of tasks, however much room there is.
//!
//! A task that has had its turn gets a pass, and goes on past the others. That is safe while each of
//! their sends is only awaited, since nobody can then know that it was polled first.

use std::collections::VecDeque;
use std::task::Waker;

use super::sync::Wakeups;

/// So many are admitted in strict order before any gets a pass, and so many passes are kept.
const LENGTH: usize = 64;

/// The sends of one lane and topic, for as long as any of them waits.
#[derive(Default)]
pub struct Convoy {
    pub waiting: usize,
    /// Those whose callers may know their place, since they have polled them unasked.
    pub watched: usize,
    admitted: usize,
    /// Each waker is kept so that no other gets its address. With it is whether its task is known to
    /// have no send waiting.
    passes: VecDeque<(Waker, bool)>,
}

/// What tells a waker's task from others.
#[inline(always)]
pub fn task_id(waker: &Waker) -> usize {
    waker.data().addr()
}

impl Convoy {
    pub fn on_admitted(&mut self, waker: &Waker, wakeups: &mut Wakeups) {
        self.admitted += 1;
        if self.admitted > LENGTH {
            self.passes.push_front((waker.clone(), false));
            if self.passes.len() > LENGTH {
                wakeups.discard(self.passes.pop_back().map(|(waker, _)| waker));
            }
        }
    }

    pub fn on_waiting(&mut self, task: usize, wakeups: &mut Wakeups) {
        let own = self.passes.iter().position(|(waker, _)| task_id(waker) == task);
        wakeups.discard(own.and_then(|at| self.passes.remove(at)).map(|(waker, _)| waker));
    }

    pub fn end_passes(&mut self, wakeups: &mut Wakeups) {
        self.admitted = 0;
        self.passes.drain(..).for_each(|(waker, _)| wakeups.discard(Some(waker)));
    }

    /// A task never passes a send of its own.
    pub fn has_pass(&mut self, task: usize, is_waiting: impl FnOnce() -> bool) -> bool {
        let pass = self.passes.iter_mut().find(|(waker, _)| task_id(waker) == task);
        pass.filter(|_| self.watched == 0).is_some_and(|(_, is_alone)| {
            *is_alone = *is_alone || !is_waiting();
            *is_alone
        })
    }
}
