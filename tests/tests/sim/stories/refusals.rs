//! A record that a broker refuses fails alone.

use super::story::*;

const BAD: [usize; 5] = [0, 311, 312, 700, 999];

/// The topic needs keys. Its brokers name the records that lack one, or do not.
fn compacted(names_records: bool) -> Sim {
    let sim = Sim::new(cluster().record_errors(names_records));
    sim.set_topic_config(ORDERS, "cleanup.policy", "compact").unwrap();
    sim
}

fn record<'a, P>(story: &'a Story<P>, value: &'a str, is_bad: bool) -> Record<'a> {
    if is_bad { story.record(0, value) } else { story.record(0, value).key("k") }
}

fn send_some_bad(story: &Story, values: &[String]) -> Vec<Receipt> {
    let send = |(at, value): (usize, &String)| {
        story.producer.try_send(record(story, value, BAD.contains(&at)))
    };
    values.iter().enumerate().map(|it| send(it).unwrap()).collect()
}

#[test]
fn only_the_bad_records_fail_and_the_rest_are_written_in_order() {
    // A record that the broker names costs a request at most. Any other takes ten halvings, each
    // of up to three requests.
    for (names_records, most_requests) in [(true, 5), (false, 5 * 10 * 3)] {
        for idempotence in [true, false] {
            let story =
                Story::on(compacted(names_records), |config| config.idempotence(idempotence));
            let mut values = numbered(0..1000);
            let receipts = send_some_bad(&story, &values);
            let failures = receipts.into_iter().enumerate().filter_map(|(at, receipt)| {
                story.wait(receipt).err().map(|error| (at, error.cause.kind(), error.fate))
            });
            let expected = BAD.map(|at| (at, ErrorKind::InvalidRecord, Fate::NotWritten));
            assert_eq!(Vec::from_iter(failures), expected);
            values.retain(|value| !BAD.contains(&value.parse().unwrap()));
            assert_eq!(story.log(0), values);
            assert!(story.request_count(Api::Produce) <= most_requests);
        }
    }
}

#[test]
fn with_stop_on_failure_or_an_earlier_attempt_in_doubt_the_whole_batch_fails() {
    for (stops, fate) in [(true, Fate::NotWritten), (false, Fate::MaybeWritten)] {
        let story = Story::on(compacted(true), |config| config.stop_on_failure(stops));
        story.inject_times(u64::from(!stops), Fault::new(Api::Produce, Effect::Close));
        for receipt in send_some_bad(&story, &numbered(0..3)) {
            assert_eq!(story.failure(receipt), (ErrorKind::InvalidRecord, fate));
        }
    }
}

#[test]
fn a_transaction_aborts_and_its_receipts_show_the_bad_record() {
    for names_records in [true, false] {
        let story = Story::transacting(compacted(names_records), |config| config);
        let transaction = story.begin();
        let receipts =
            [0, 1, 2, 3].map(|at| transaction.try_send(record(&story, "a", at == 1)).unwrap());
        assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::InvalidRecord);
        let kinds =
            receipts.map(|receipt| story.wait(receipt).err().map(|error| error.cause.kind()));
        assert!(matches!(kinds[0], None | Some(ErrorKind::Aborted)), "{kinds:?}");
        assert_eq!(
            kinds[1..],
            [ErrorKind::InvalidRecord, ErrorKind::Aborted, ErrorKind::Aborted].map(Some)
        );
    }
}

#[test]
fn small_records_between_two_oversized_ones_are_written() {
    let story = Story::with(|config| config.batch_size(1000));
    story.set_topic_config(ORDERS, "max.message.bytes", "2000").unwrap();
    story.write(0, "first");
    let large = "x".repeat(3000);
    let (before, small, after) =
        (story.send(0, &large), story.send_all(0, &numbered(0..10)), story.send(0, &large));
    assert_eq!(story.offsets_of(small), Vec::from_iter(1..11));
    for oversized in [before, after] {
        assert_eq!(story.failure(oversized), (ErrorKind::TooLarge, Fate::NotWritten));
    }
}

#[test]
fn a_batch_that_is_corrupt_is_sent_again_a_few_times_and_no_more() {
    let story = Story::new();
    story.inject_times(3, refuse(Api::Produce, Code::CORRUPT_MESSAGE));
    story.write(0, "a");
    story.inject_times(4, refuse(Api::Produce, Code::CORRUPT_MESSAGE));
    assert_eq!(story.failure(story.send(0, "b")), (ErrorKind::InvalidRecord, Fate::NotWritten));
    story.write(0, "c");
    assert_eq!(story.batch_sequences(0), [(0, 0), (1, 0)]);
}

#[test]
fn refusals_that_pass_lead_to_a_look_up_and_leave_no_doubt() {
    for code in [8, 72, 75, 89, 103].map(Code) {
        let story = Story::with(|config| config.retries(1));
        let look_ups = story.request_count(Api::Metadata);
        story.inject_once(refuse(Api::Produce, code));
        story.write(0, "a");
        story.inject_times(2, refuse(Api::Produce, code));
        assert_eq!(story.failure(story.send(0, "b")).1, Fate::NotWritten);
        assert!(story.request_count(Api::Metadata) > look_ups);
    }
}

#[test]
fn a_batch_larger_than_a_segment_is_split() {
    let story = Story::new();
    story.inject_once(refuse(Api::Produce, Code::RECORD_LIST_TOO_LARGE));
    assert_eq!(story.offsets_of(story.send_all(0, &numbered(0..4))), [0, 1, 2, 3]);
    assert_eq!(story.batch_sequences(0), [(0, 0), (0, 2)]);
}
