//! Batches dated so far back that a broker may forget their producer at any time.

use std::time::Duration;

use kring::{Fate, Producer, Receipt, Record, Topic};
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Isolation, Verdict, eventually, unique};

use crate::support::{ProxiedClient, connect, days_from_now, numbers, send, texts};

test_on!([v2, v3_9]:
    a_batch_whose_reply_is_lost_is_found_on_the_leader,
    a_batch_that_never_arrived_is_sent_again,
    records_for_a_topic_that_is_being_created_are_all_written,
);

fn send_backdated(producer: &Producer, topic: &Topic, text: &str) -> Receipt {
    producer.send(Record::to(topic).timestamp(days_from_now(-2)).value(text)).wait().unwrap()
}

fn a_batch_whose_reply_is_lost_is_found_on_the_leader(cluster: &Cluster) {
    let (proxied, name) = (ProxiedClient::new(cluster), cluster.topic("backdated", 1));
    let (producer, topic) = connect(proxied.config(), &name);
    // The first batch of a producer, and a later one.
    for text in ["first", "second"] {
        proxied.next(ApiKey::Produce, Verdict::LoseReply);
        send_backdated(&producer, &topic, text).wait().unwrap();
    }
    assert_eq!(send(&producer, &topic, "next").wait().unwrap().offset, Some(2));

    assert_eq!(proxied.versions(ApiKey::Produce).len(), 3, "no batch is repeated");
    assert!(proxied.versions(ApiKey::DescribeProducers).len() >= 2);
    assert!(proxied.versions(ApiKey::ListOffsets).len() >= 4);
    assert_eq!(texts(cluster, &name, Isolation::Committed), ["first", "second", "next"]);
}

fn a_batch_that_never_arrived_is_sent_again(cluster: &Cluster) {
    let (proxied, name) = (ProxiedClient::new(cluster), cluster.topic("backdated", 1));
    let (producer, topic) = connect(proxied.config(), &name);
    send(&producer, &topic, "before").wait().unwrap();
    let before = proxied.versions(ApiKey::Produce).len();
    proxied.next(ApiKey::Produce, Verdict::Lose);

    assert_eq!(send_backdated(&producer, &topic, "lost").wait().unwrap().offset, Some(1));
    assert_eq!(proxied.versions(ApiKey::Produce).len(), before + 2);
    assert!(!proxied.versions(ApiKey::DescribeProducers).is_empty());
    assert_eq!(texts(cluster, &name, Isolation::Committed), ["before", "lost"]);
}

/// A new leader may refuse the first batches, and knows nothing of the producer.
fn records_for_a_topic_that_is_being_created_are_all_written(cluster: &Cluster) {
    let config = cluster.config().batch_size(1024).retry_backoff(Duration::from_millis(1));
    let sent = numbers(200, 100);
    for _ in 0..5 {
        let (producer, topic) = connect(config.clone(), &unique("missing"));
        sent.iter().for_each(|text| drop(send_backdated(&producer, &topic, text)));
        producer.flush().wait().unwrap();
        assert_eq!(texts(cluster, topic.name(), Isolation::Committed), sent);
    }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_batch_is_not_repeated_to_a_broker_that_has_restarted_and_forgotten_it() {
    let cluster = Cluster::builder().start();
    let (proxied, name) = (ProxiedClient::new(&cluster), cluster.topic("backdated", 1));
    let (producer, topic) = connect(proxied.config(), &name);
    let mut is_cut_off = false;
    proxied.intercept_all(move |request| match is_cut_off {
        true => Verdict::Lose,
        false if request.api_key() == ApiKey::Produce as i16 => {
            is_cut_off = true;
            Verdict::LoseReply
        }
        false => Verdict::Pass,
    });
    let doubtful = send_backdated(&producer, &topic, "doubtful");
    eventually("the batch", || texts(&cluster, &name, Isolation::Committed).pop());
    cluster.restart(0);
    assert_eq!(cluster.java().producer_ids(&name, 0), [0; 0]);
    proxied.heal();

    let failure = doubtful.wait().unwrap_err();
    assert_eq!(failure.fate, Fate::MaybeWritten);
    assert!(failure.to_string().contains("dated too far back"), "{failure}");
    assert_eq!(send_backdated(&producer, &topic, "next").wait().unwrap().offset, Some(1));
    assert_eq!(texts(&cluster, &name, Isolation::Committed), ["doubtful", "next"]);
}
