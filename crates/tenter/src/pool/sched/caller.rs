//! A thread that has called into a pool and will wait: its seat, if it has one, and what it does while it waits.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::board::Claim;
use super::lot::{Enlisted, Parker};
use super::pace::{Gap, Spin};
use super::registry::Pass;
use super::sync::fence;
use super::{Node, Queue, Registry, Seat, current};
use crate::failure::Error;

pub(crate) struct Caller<'a> {
    pub(crate) registry: &'a Registry,
    standing: Standing,
    /// A job needs none: its own work holds the gate.
    _pass: Option<Pass<'a>>,
}

#[derive(Clone, Copy)]
enum Standing {
    /// It is running one of the pool's jobs, which keeps its seat while it waits.
    Job(usize),
    /// It came from outside and took a free seat, which it gives up rather than sleep in it.
    Guest(usize),
    Outside,
}

impl<'a> Caller<'a> {
    /// A caller that brings new work.
    #[inline]
    pub(crate) fn admitted(registry: &'a Registry) -> Result<Self, Error> {
        Ok(match current::seat_in(registry) {
            Some(index) => Self::in_job(Seat { registry, index }),
            None => Self::outside(registry, registry.admit().ok_or_else(|| registry.destroyed())?),
        })
    }

    /// A caller that waits for work that the pool already has.
    pub(crate) fn waiting(registry: &'a Registry) -> Self {
        match current::seat_in(registry) {
            Some(index) => Self::in_job(Seat { registry, index }),
            None => Self::outside(registry, registry.pass()),
        }
    }

    #[inline]
    pub(crate) fn in_job(seat: Seat<'a>) -> Self {
        Self { registry: seat.registry, standing: Standing::Job(seat.index), _pass: None }
    }

    fn outside(registry: &'a Registry, pass: Pass<'a>) -> Self {
        Self { registry, standing: Standing::Outside, _pass: Some(pass) }
    }

    #[inline]
    pub(super) fn seat(&self) -> Option<Seat<'a>> {
        match self.standing {
            Standing::Job(index) | Standing::Guest(index) => Some(Seat { registry: self.registry, index }),
            Standing::Outside => None,
        }
    }

    /// The caller's seat, taking a free one if it has none and the pool has guests.
    #[inline]
    pub(crate) fn sit(&mut self) -> Option<Seat<'a>> {
        if matches!(self.standing, Standing::Outside)
            && self.registry.guests
            && !self.registry.workers_turn.load(Relaxed)
        {
            self.standing = self.registry.seats.take(0).map_or(Standing::Outside, Standing::Guest);
        }
        self.seat()
    }

    #[inline]
    fn stand_up(&mut self) {
        if let Standing::Guest(index) = self.standing {
            self.standing = Standing::Outside;
            if self.is_in_the_way(0) {
                self.registry.workers_turn.store(true, Relaxed);
            }
            self.registry.seats.release(index);
            self.registry.keep_watch(false); // W2
        }
    }

    /// Whether more than `own_posts` are waiting for a seat.
    #[inline]
    fn is_in_the_way(&self, own_posts: usize) -> bool {
        !self.registry.seats.any_free() && self.registry.board.posts() > own_posts
    }

    /// Waits until `node` is done. With a seat, it runs the jobs of `queue` and the work below `node`, and nothing else.
    pub(crate) fn wait(&mut self, node: &Node, queue: Option<&Arc<Queue>>) {
        let mut spin: Spin = Spin::default();
        let mut last: usize = self.registry.size - 1;
        while !node.is_done() {
            let mut claim: Option<Claim> = self.find(node, queue, last);
            if claim.is_none() && !spin.pause(Gap::default()) {
                claim = self.park(node, queue, last);
            }
            if let Some(claim) = claim {
                last = claim.shard;
                claim.run(self.seat().expect("only a seated caller claims"), &mut || ());
                spin = Spin::default();
                // A guest serves only its own queue, so it leaves the seat to a worker, which takes turns among all.
                if let (Standing::Guest(_), Some(queue)) = (self.standing, queue)
                    && self.is_in_the_way(queue.live_lanes())
                {
                    self.stand_up();
                }
            }
        }
    }

    fn find(&mut self, node: &Node, queue: Option<&Arc<Queue>>, last: usize) -> Option<Claim> {
        if let Some((queue, lane)) = queue.and_then(|queue| Some((queue, queue.live_lane(last)?))) {
            return self.sit().and_then(|_| queue.claim(lane));
        }
        self.seat().and_then(|_| self.registry.board.claim_below(node, last))
    }

    /// Sleeps until `node` may be done. A job also wakes for work that it could run, or finds some in its last look.
    fn park(&mut self, node: &Node, queue: Option<&Arc<Queue>>, last: usize) -> Option<Claim> {
        self.stand_up();
        let registry: &Registry = self.registry;
        let dozing: bool = self.seat().is_some();
        let parker: Arc<Parker> = Parker::new();
        let enlisted: Enlisted = registry.lot.enlist(node, Arc::clone(&parker).into(), dozing);
        let mut claim: Option<Claim> = None;
        if dozing {
            registry.dozers.fetch_add(1, Relaxed);
            fence(SeqCst); // W4; pairs with the fence in `announce`.
            claim = self.find(node, queue, last);
        }
        if claim.is_none() && !node.is_done() {
            parker.park();
        }
        if dozing {
            registry.dozers.fetch_sub(1, Relaxed);
        }
        registry.lot.delist(node, enlisted);
        claim
    }
}

impl Drop for Caller<'_> {
    #[inline]
    fn drop(&mut self) {
        self.stand_up();
    }
}
