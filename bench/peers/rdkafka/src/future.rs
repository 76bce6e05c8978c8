//! `FutureProducer`, with a queue of delivery futures.

use std::collections::VecDeque;

use futures_executor::block_on;
use harness::{Latencies, Load, Mode, Result, Tally, measure};
use rdkafka::ClientConfig;
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};

pub fn run(load: &Load, config: &ClientConfig, settings: &str) -> Result<()> {
    let producer: FutureProducer = config.create()?;
    let send = |index| {
        let record = FutureRecord::to(&load.topic).key(load.key(index)).payload(load.value(index));
        producer.send_result(record).map_err(|(error, _)| error)
    };
    block_on(check(send(0)?))?;
    let mut connecting = 1;

    measure(load, settings, |window| {
        let mut tally = block_on(async {
            if load.mode == Mode::Single {
                let mut latencies = Latencies::default();
                for index in window.timed(&mut latencies) {
                    check(send(index)?).await?;
                }
                return Ok(Tally::timed(latencies, 1));
            }
            if load.mode != Mode::Flat {
                return Err("--future has only the modes flat and single".into());
            }
            let (mut queue, mut records) = (VecDeque::with_capacity(load.outstanding), 0);
            for index in window.flat() {
                if queue.len() == load.outstanding {
                    check(queue.pop_front().ok_or("--outstanding is 0")?).await?;
                }
                queue.push_back(send(index)?);
                records += 1;
            }
            for delivery in queue {
                check(delivery).await?;
            }
            Result::Ok(Tally::counted(records))
        })?;
        tally.records += std::mem::take(&mut connecting);
        Ok(tally)
    })
}

async fn check(delivery: DeliveryFuture) -> Result<()> {
    delivery.await?.map_err(|(error, _)| error)?;
    Ok(())
}
