//! Records that are admitted before their topic's metadata has come.

use bytes::Bytes;

use super::story::*;

#[test]
fn parked_records_of_every_kind_reach_their_own_partitions_in_order() {
    let story = Story::new();
    story.pause(secs(1));
    let (topic, lane) = (story.producer.topic(INPUT).unwrap(), story.producer.lane());
    let mut sent = Vec::new();
    for number in 0..3000_u32 {
        let value = Bytes::from(format!("{number:0$}", if number % 100 == 0 { 5000 } else { 10 }));
        let (key, record) = (number.to_be_bytes(), Record::to(&topic).value_bytes(value.clone()));
        let record = match number % 5 {
            0 => record,
            1 | 2 => record.key(&key),
            _ => record.partition(number % 4),
        };
        let is_lacking = number % 5 > 2 && number % 4 == 3;
        sent.push((lane.try_send(record).unwrap(), value, is_lacking));
        if number % 700 == 0 {
            drop(lane.flush());
            story.run_for(millis(2));
        }
    }
    let lacking = sent.iter().filter(|(.., is_lacking)| *is_lacking).count();
    let mut last = [None; 3];
    for (receipt, value, is_lacking) in sent {
        if is_lacking {
            assert_eq!(story.failure(receipt), (ErrorKind::UnknownPartition, Fate::NotWritten));
            continue;
        }
        let Delivery { partition, offset, .. } = story.wait(receipt).unwrap();
        assert!(std::mem::replace(&mut last[partition as usize], offset) < offset);
        let logged = &story.records(INPUT, partition).unwrap()[offset.unwrap() as usize];
        assert_eq!(logged.value.as_deref(), Some(&value[..]));
    }
    assert_eq!(story.wait(lane.flush()).unwrap_err().not_written, lacking as u64);
    assert_eq!(story.counters().records, 3000 - lacking as u64);
}
