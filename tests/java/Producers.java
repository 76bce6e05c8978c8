import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Producers that a test drives call by call. */
class Producers {
    static final Map<String, KafkaProducer<byte[], byte[]>> PRODUCERS = new ConcurrentHashMap<>();

    static Object run(String name, JsonNode call) throws Exception {
        String handle = call.get("handle").asText();
        var producer = PRODUCERS.get(handle);
        switch (name) {
            case "open" -> open(handle, call);
            case "begin" -> producer.beginTransaction();
            case "send" -> {
                return send(producer, call);
            }
            case "send_offsets" -> sendOffsets(producer, call);
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            case "close" -> PRODUCERS.remove(handle).close(Duration.ZERO);
            default -> throw new IllegalArgumentException(name);
        }
        return null;
    }

    static void open(String handle, JsonNode call) {
        var configuration = Oracle.configuration(call, Map.of(
                "max.block.ms", Oracle.PATIENCE.toMillis(),
                "transaction.timeout.ms", 300_000,
                // With more, a first batch that a new leader refuses can be overtaken for good.
                "max.in.flight.requests.per.connection", 1));
        var producer = new KafkaProducer<>(configuration, new ByteArraySerializer(), new ByteArraySerializer());
        PRODUCERS.put(handle, producer);
        if (configuration.containsKey("transactional.id")) producer.initTransactions();
    }

    /** Waits for the acknowledgements: a commit right after a send can overtake it in 4.4. */
    static List<List<Object>> send(KafkaProducer<byte[], byte[]> producer, JsonNode call) throws Exception {
        String topic = call.get("topic").asText();
        var futures = new ArrayList<Future<RecordMetadata>>();
        for (JsonNode record : call.get("records")) {
            Integer partition = record.get(0).isNull() ? null : record.get(0).asInt();
            futures.add(producer.send(
                    new ProducerRecord<>(topic, partition, Oracle.bytes(record.get(1)), Oracle.bytes(record.get(2)))));
        }
        producer.flush();
        var places = new ArrayList<List<Object>>();
        for (var future : futures) places.add(List.of(future.get().partition(), future.get().offset()));
        return places;
    }

    @SuppressWarnings("removal") // Nothing else can stand for a given generation of a group.
    static void sendOffsets(KafkaProducer<byte[], byte[]> producer, JsonNode call) {
        var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
        for (JsonNode position : call.get("positions")) {
            offsets.put(new TopicPartition(position.get(0).asText(), position.get(1).asInt()),
                    new OffsetAndMetadata(position.get(2).asLong()));
        }
        producer.sendOffsetsToTransaction(offsets, new ConsumerGroupMetadata(call.get("group").asText(),
                call.get("generation").asInt(), call.get("member").asText(), Optional.empty()));
    }
}
