//! A local producer in a process that exits, forks or is restricted.

use std::future::pending;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{process, thread};

use kring::{Config, ErrorKind, Io, Record};
use kring_mock::{Api, Effect, Fault};

use crate::fixture::{LONG, TOPIC, cluster, committed, config};
use crate::fork::{assert_names_the_fork, in_forked_child};
use crate::hosts::{BACK_ENDS, BackEnd, EACH_KIND, Host, Local, Plain, on_threads};
use crate::local_fixture::{LocalFixture, release_into_sockets};
use crate::own_process::{descriptors, in_own_process, threads};
use crate::program::{pause, run_program};
use crate::restrictions::{Warnings, assert_names_the_limit, take_all_descriptors_but};
use crate::seccomp::forbid;
use crate::support::assert_mentions;

const STATUS: i32 = 7;

fn each_alone(hosts: &[Host], story: impl AsyncFn(Host, Io) + Copy + Send + 'static) {
    let cases = hosts.iter().flat_map(|&host| BACK_ENDS.map(|back_end| (host, back_end)));
    in_own_process(cases, |case| {
        on_threads([case], move |(host, back_end)| host.run(story(host, back_end.enter())));
    });
}

/// Delivers one record, and leaves these many for the same partition and for a topic with no leader.
async fn leave(host: Host, config: Config, (routed, unrouted): (usize, usize)) -> Plain {
    let mut producer = host.connect(config).await.unwrap();
    let send = |producer: &Plain, name| {
        producer.try_send(Record::to(&producer.topic(name)).partition(0).value("v")).unwrap()
    };
    send(&producer, TOPIC);
    producer.wait(producer.flush()).await.unwrap();
    (0..routed).for_each(|_| drop(send(&producer, TOPIC)));
    (0..unrouted).for_each(|_| drop(send(&producer, "unknown")));
    producer
}

fn hold_later_replies() -> Fault {
    Fault::new(Api::Produce, Effect::HoldReply).skip(1).always()
}

#[test]
fn a_drop_counts_what_it_failed_in_the_log_or_else_on_stderr() {
    const COUNTS: &str = "(2 not written, 3 in doubt)";
    let cases = [(true, (3, 2)), (false, (3, 2)), (false, (0, 0))];
    run_program(
        EACH_KIND.iter().flat_map(|&host| cases.map(|case| (host, case))),
        |(host, (has_subscriber, left)), config| {
            let warnings = Arc::new(Warnings::default());
            if has_subscriber {
                tracing::subscriber::set_global_default(warnings.clone()).unwrap();
            }
            pause();
            host.run(async { drop(leave(host, config, left).await) });
            let warnings = warnings.0.lock().unwrap();
            let counts: Vec<_> =
                warnings.iter().filter(|it| it.contains("records failed")).collect();
            assert_eq!(counts.len(), usize::from(has_subscriber), "{warnings:?}");
            counts.iter().for_each(|line| assert_mentions(line, &[COUNTS, "dropped"]));
        },
        |(_, (has_subscriber, left)), cluster, mut program| {
            program.at_pause(|| cluster.inject(hold_later_replies()));
            let stderr = program.exits_with(0);
            if has_subscriber || left == (0, 0) {
                return assert_eq!(stderr, "");
            }
            assert_mentions(&stderr, &["kring: ", COUNTS, "dropped"]);
            assert_eq!(stderr.lines().count(), 1);
        },
    );
}

#[test]
fn a_drop_says_what_became_of_a_transaction_that_it_cut_short() {
    run_program(
        EACH_KIND.iter().flat_map(|&host| [(host, true), (host, false)]),
        |(host, commits), config| {
            pause();
            host.run(async {
                let mut producer = host.connect_transactional(config).await.unwrap();
                let topic = producer.topic(TOPIC);
                let transaction = producer.wait(producer.begin()).await.unwrap();
                let receipt = transaction.try_send(Record::to(&topic).value("v")).unwrap();
                producer.wait(receipt).await.unwrap();
                drop(commits.then(|| transaction.commit()));
            });
        },
        |(_, commits), cluster, mut program| {
            program.at_pause(|| cluster.inject(Fault::new(Api::EndTxn, Effect::HoldReply)));
            let fate = if commits { "may have committed" } else { "will abort it" };
            assert_mentions(&program.exits_with(0), &["kring: the last", fate, "dropped"]);
        },
    );
}

#[test]
fn an_exit_does_not_wait_for_its_own_threads_producer_and_says_if_records_were_left() {
    run_program(
        EACH_KIND.iter().flat_map(|&host| [(host, 0), (host, 3)]),
        |(host, left), config| {
            host.run(async {
                let _unclosed = leave(host, config, (left, 0)).await;
                process::exit(STATUS);
            })
        },
        |(_, left), _, program| match left {
            0 => assert_eq!(program.exits_with(STATUS), ""),
            _ => assert_mentions(&program.exits_with(STATUS), &["at exit", "was not closed"]),
        },
    );
}

#[test]
fn an_exit_waits_for_another_threads_producer_but_only_until_its_timeout() {
    run_program(
        [(Host::Wait, true), (Host::TokioUring, true), (Host::Wait, false)],
        |(host, is_polled), config| {
            let (sent, has_sent) = mpsc::channel();
            let config = config.linger(LONG / 2);
            let config = if is_polled { config } else { config.exit_timeout(Duration::ZERO) };
            thread::spawn(move || {
                host.run(async {
                    let mut producer = leave(host, config, (1, 0)).await;
                    if is_polled {
                        producer.step().await;
                        sent.send(()).unwrap();
                        producer.wait(pending::<()>()).await;
                    }
                    sent.send(()).unwrap();
                    thread::sleep(LONG);
                })
            });
            // As any program would that has used tokio on its main thread.
            Host::LocalSet.run(async { has_sent.recv().unwrap() });
            process::exit(STATUS);
        },
        |(_, is_polled), cluster, program| {
            let stderr = program.exits_with(STATUS);
            assert_eq!(committed(cluster, TOPIC, 0).len(), 1 + usize::from(is_polled));
            match is_polled {
                true => assert_eq!(stderr, ""),
                false => assert_mentions(&stderr, &["at exit", "may be lost"]),
            }
        },
    );
}

#[test]
fn a_drop_while_the_exit_waits_keeps_the_failures_that_came_before_it() {
    const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
    run_program(
        [Host::Wait, Host::LocalSet],
        |host, config| {
            let (sent, has_sent) = mpsc::channel();
            pause();
            thread::spawn(move || {
                host.run(async {
                    let mut producer = leave(host, config.linger(LONG / 2), (0, 1)).await;
                    let topic = producer.topic(TOPIC);
                    let refused = producer.try_send(Record::to(&topic).partition(0)).unwrap();
                    sent.send(()).unwrap();
                    // The exit ends its linger.
                    producer.wait(refused).await.unwrap_err();
                });
            });
            has_sent.recv().unwrap();
            process::exit(STATUS);
        },
        |_, cluster, mut program| {
            let refusal = Fault::new(Api::Produce, Effect::Error(TOPIC_AUTHORIZATION_FAILED));
            program.at_pause(|| cluster.inject(refusal.skip(1)));
            assert_mentions(&program.exits_with(STATUS), &["(2 not written, 0 in doubt)"]);
        },
    );
}

#[test]
fn a_forked_child_is_refused_and_takes_nothing_from_its_parent() {
    each_alone(&[Host::Wait, Host::Edge, Host::LocalSet, Host::TokioUring], async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config).await;
        let answered = it.send_and_hold("answered").await;
        release_into_sockets(&it.cluster);
        let unsent = it.send(0, "unsent");
        let (connections, topic) = (it.cluster.counters().accepted_connections, &it.topic);
        let mut parents = Some(it.producer);
        for closes in [false, true] {
            let status = in_forked_child(|| {
                let mut producer = parents.take().unwrap();
                // Enough for an async producer to poll for its caller.
                for _ in 0..600 {
                    assert_names_the_fork(&producer.try_send(Record::to(topic)).unwrap_err());
                }
                assert_names_the_fork(&producer.flush().wait().unwrap_err().cause);
                if let Local::Polled(polled, _) = &mut producer {
                    assert_names_the_fork(&polled.poll(LONG).unwrap_err());
                    assert_names_the_fork(&polled.wait(topic.ready(), LONG).unwrap_err());
                    assert_names_the_fork(&polled.send(Record::to(topic), LONG).unwrap_err());
                }
                if closes {
                    assert_names_the_fork(&Host::Wait.run(producer.close()).unwrap_err().cause);
                }
            });
            assert_eq!(status, 0);
        }
        it.producer = parents.unwrap();
        for receipt in [answered, unsent] {
            it.producer.wait(receipt).await.unwrap();
        }
        assert_eq!(it.log(0), ["answered", "unsent"]);
        assert_eq!(it.cluster.counters().accepted_connections, connections);
    });
}

#[test]
fn where_io_uring_is_forbidden_auto_gives_epoll_and_uring_says_why_not() {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter];
    let cases =
        [Host::Wait, Host::LocalSet].into_iter().flat_map(|host| calls.map(|it| (host, it)));
    on_threads(cases, |(host, system_call)| {
        host.run(async {
            let cluster = cluster(1, 1);
            let connect = |io| host.connect(config(cluster.bootstrap_servers(), io));
            assert_eq!(connect(Io::Auto).await.unwrap().io(), Io::Uring);
            forbid(system_call, libc::EPERM);
            let error = connect(Io::Uring).await.map(drop).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::System);
            assert_mentions(&error, &["io_uring", "seccomp"]);
            let mut it = LocalFixture::on(cluster, host, Io::Epoll, |it| it.io(Io::Auto)).await;
            assert_eq!(it.deliver(0, "v").await.offset, Some(0));
        })
    });
}

#[test]
fn a_poll_that_the_kernel_refuses_ends_the_producer_and_settles_its_receipts() {
    on_threads(BACK_ENDS, |back_end| {
        Host::Wait.run(async {
            let mut it = LocalFixture::new(Host::Wait, back_end.enter(), |config| config).await;
            let held = it.send_and_hold("held").await;
            let Local::Polled(producer, _) = &mut it.producer else { unreachable!() };
            match back_end {
                BackEnd::Epoll => forbid(libc::SYS_epoll_pwait, libc::EPERM),
                _ => forbid(libc::SYS_io_uring_enter, libc::EPERM),
            }
            assert_eq!(producer.poll(LONG).unwrap_err().kind(), ErrorKind::System);
            assert_eq!(held.try_wait().unwrap().unwrap_err().cause.kind(), ErrorKind::System);
        })
    });
}

#[test]
fn a_plaintext_cluster_with_literal_addresses_needs_no_thread() {
    each_alone(EACH_KIND, async |host, io| {
        let cluster = cluster(3, 3);
        let before = threads();
        forbid(libc::SYS_clone3, libc::EPERM);
        forbid(libc::SYS_clone, libc::EPERM);
        thread::Builder::new().spawn(|| ()).unwrap_err();

        let mut it = LocalFixture::on(cluster, host, io, |it| it.send_buffer(16 << 10)).await;
        it.cluster.inject(Fault::new(Api::Produce, Effect::DropReply));
        (0..3).for_each(|partition| drop(it.send(partition, [0; 200_000])));
        it.flush().await;
        assert_eq!(threads(), before, "the kernel has started a worker");
        it.producer.close().await.unwrap();
    });
}

#[test]
fn a_shortage_of_descriptors_at_any_step_is_named_and_leaks_none() {
    run_program(
        [
            (Host::Wait, BackEnd::Ring),
            (Host::Wait, BackEnd::PlainRing),
            (Host::LocalSet, BackEnd::Ring),
        ],
        |(host, back_end), config| {
            back_end.enter();
            host.run(async {
                let before = descriptors();
                for spare in 0.. {
                    let taken = take_all_descriptors_but(spare);
                    let connected = host.connect(config.clone()).await.map(drop);
                    drop(taken);
                    assert_eq!(descriptors(), before, "with {spare} to spare");
                    match connected {
                        Ok(()) => return assert!(spare > 2),
                        Err(error) => assert_names_the_limit(&error),
                    }
                }
            })
        },
        |_, _, program| drop(program.exits_with(0)),
    );
}
