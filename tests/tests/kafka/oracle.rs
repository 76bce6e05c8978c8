//! The Java oracle itself, with no kring involved: its reads must be right the moment a commit returns.

use kring_tests::kafka::{Cluster, Isolation, Outgoing, unique};

test_on!([v2, v1, v3_9]: reads_wait_for_the_markers_of_a_commit);

fn reads_wait_for_the_markers_of_a_commit(cluster: &Cluster) {
    let (java, topic, group) = (cluster.java(), cluster.topic("oracle", 2), unique("group"));
    let producer = java.producer(&[("transactional.id", &unique("oracle"))]).unwrap();
    let member = java.join(&group, &topic);
    let every_byte: Vec<u8> = (0..=255).collect();
    for round in 1..=3 {
        producer.begin().unwrap();
        let record = Outgoing { partition: Some(1), key: None, value: Some(&every_byte) };
        producer.send(&topic, &[record]).unwrap();
        producer.send_offsets(&[(&topic, 0, round)], &member).unwrap();
        assert_eq!(java.read_while_open(&topic, Isolation::Committed).len() as i64, round - 1);
        producer.commit().unwrap();

        assert_eq!(java.committed_offsets(&group, &topic), [Some(round), None]);
        let stored = java.read(&topic, Isolation::Committed);
        assert_eq!(stored.len() as i64, round);
        assert!(stored.iter().all(|record| record.value.as_ref() == Some(&every_byte)));
    }
    java.leave(&group);
}
