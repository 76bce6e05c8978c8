import com.fasterxml.jackson.databind.JsonNode;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads of records and of group offsets, and members of consumer groups. */
class Consumers {
    static final Duration POLL = Duration.ofMillis(50);
    static final Map<String, KafkaConsumer<byte[], byte[]>> MEMBERS = new ConcurrentHashMap<>();

    static Object run(String name, JsonNode call, Oracle.Rows rows) throws Exception {
        String group = call.path("group").asText();
        return switch (name) {
            case "read" -> read(call, rows);
            case "latencies" -> latencies(call);
            case "committed" -> committed(call, group);
            case "join" -> join(call, group);
            case "leave" -> {
                MEMBERS.remove(group).close();
                yield null;
            }
            default -> throw new IllegalArgumentException(name);
        };
    }

    static KafkaConsumer<byte[], byte[]> open(JsonNode call, String key, String value) {
        var defaults = new HashMap<String, Object>(Map.of(
                "enable.auto.commit", false,
                "allow.auto.create.topics", false,
                "auto.offset.reset", "earliest",
                "fetch.max.wait.ms", 50,
                "max.poll.records", 10_000,
                "session.timeout.ms", 300_000));
        defaults.put(key, value);
        return new KafkaConsumer<>(
                Oracle.configuration(call, defaults), new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    static List<TopicPartition> partitions(KafkaConsumer<?, ?> consumer, JsonNode call) throws Exception {
        String topic = call.get("topic").asText();
        int count = Oracle.eventually("the topic " + topic, () -> {
            int found = consumer.partitionsFor(topic).size();
            return found == 0 ? null : found;
        });
        var partitions = new ArrayList<TopicPartition>();
        for (int partition = 0; partition < count; partition++) {
            partitions.add(new TopicPartition(topic, partition));
        }
        return partitions;
    }

    static Object read(JsonNode call, Oracle.Rows rows) throws Exception {
        try (var committed = open(call, "isolation.level", "read_committed");
                var uncommitted = open(call, "isolation.level", "read_uncommitted")) {
            var consumer = call.get("committed").asBoolean() ? committed : uncommitted;
            var partitions = partitions(consumer, call);
            committed.assign(partitions);
            uncommitted.assign(partitions);
            if (call.get("settled").asBoolean()) {
                // A transaction's markers are written after its producer has heard of its end.
                Oracle.eventually("the last stable offsets to reach the high watermarks", () ->
                        committed.endOffsets(partitions).equals(uncommitted.endOffsets(partitions)) ? true : null);
            }
            readTo(consumer, new HashMap<>(consumer.endOffsets(partitions)), rows);
            return null;
        }
    }

    static void readTo(KafkaConsumer<byte[], byte[]> consumer, Map<TopicPartition, Long> ends, Oracle.Rows rows)
            throws Exception {
        consumer.seekToBeginning(ends.keySet());
        while (!reached(consumer, ends)) {
            var records = Oracle.eventually("records up to " + ends, () -> {
                var polled = consumer.poll(POLL);
                return polled.isEmpty() && !reached(consumer, ends) ? null : polled;
            });
            for (var record : records) {
                var headers = new ArrayList<List<String>>();
                record.headers().forEach(header -> headers.add(Arrays.asList(header.key(), Oracle.text(header.value()))));
                rows.add(record.partition(), record.offset(), record.timestamp(),
                        Oracle.text(record.key()), Oracle.text(record.value()), headers);
            }
        }
    }

    /**
     * Reads a number of records as they are written. For each of those that kring-bench planned from
     * a given time on, it gives the microseconds from that plan until poll returned the record.
     */
    static List<Long> latencies(JsonNode call) throws Exception {
        record Read(long stamp, long time) {}
        var reads = new ArrayList<Read>();
        try (var consumer = open(call, "isolation.level", call.get("isolation").asText())) {
            consumer.assign(partitions(consumer, call));
            long lastRead = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
            for (long left = call.get("count").asLong(); left > 0; ) {
                var records = consumer.poll(POLL);
                long now = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
                if (!records.isEmpty()) lastRead = now;
                if (now - lastRead > Oracle.PATIENCE.toNanos() / 1000) throw new IllegalStateException(left + " records never came");
                for (var record : records) {
                    reads.add(new Read(ByteBuffer.wrap(record.headers().lastHeader("kring").value()).getLong(), now));
                }
                left -= records.count();
            }
        }
        // A stamp is the load's id plus the planned time, and the first record is planned at the start.
        long id = reads.stream().mapToLong(Read::stamp).min().orElseThrow() - call.get("start_us").asLong();
        long from = call.get("from_us").asLong();
        return reads.stream().filter(read -> read.stamp() - id >= from).map(read -> read.time() - (read.stamp() - id)).toList();
    }

    static boolean reached(KafkaConsumer<?, ?> consumer, Map<TopicPartition, Long> ends) {
        return ends.entrySet().stream().allMatch(end -> consumer.position(end.getKey()) >= end.getValue());
    }

    /**
     * The consumer asks for stable offsets, and asks again while a transaction has some pending. The
     * admin client would leave such a partition out of its answer.
     */
    static List<Long> committed(JsonNode call, String group) throws Exception {
        try (var consumer = open(call, "group.id", group)) {
            var partitions = partitions(consumer, call);
            var offsets = consumer.committed(new HashSet<>(partitions));
            return partitions.stream().map(offsets::get).map(found -> found == null ? null : found.offset()).toList();
        }
    }

    /** Joins the group, or joins it again so that its generation moves on. */
    static List<Object> join(JsonNode call, String group) throws Exception {
        var member = MEMBERS.computeIfAbsent(group, unused -> open(call, "group.id", group));
        int before = member.groupMetadata().generationId();
        if (before < 0) member.subscribe(List.of(call.get("topic").asText()));
        else member.enforceRebalance();
        return Oracle.eventually("a new generation of " + group, () -> {
            member.poll(POLL);
            var metadata = member.groupMetadata();
            boolean joined = metadata.generationId() > before && !member.assignment().isEmpty();
            return joined ? List.of(metadata.generationId(), metadata.memberId()) : null;
        });
    }
}
