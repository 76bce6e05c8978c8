//! The ways in which producers fail in the field, each as a short story.

mod backdating;
mod backpressure;
mod batching;
mod brokers;
mod cancelling;
mod closing;
mod commits;
mod coordinators;
mod fencing;
mod flushes;
mod late_requests;
mod leaders;
mod limits;
mod offsets;
mod outcomes;
mod partitions;
mod protocols;
mod rebuilding;
mod refusals;
mod replies;
mod sequences;
mod story;
mod timing;
mod topics;
mod unread;
mod versions;
