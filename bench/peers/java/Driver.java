import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The driver for Apache's Java client; ../README.md describes its command line and report. With no
 * arguments it does a run for each line of its input (arguments between tabs), and so stays warm.
 */
public final class Driver {
    private static final int KEYS = 1 << 16, KEY_SIZE = 16, TXN_RECORDS = 10, TXN_PARTITIONS = 6;
    private static final int MOST_WARMUPS = 8;
    private static final Map<String, String> DEFAULTS = Map.of(
            "--size", "100", "--compression", "none", "--linger-us", "0", "--batch", "262144",
            "--outstanding", "50000", "--rate", "10000", "--warmup", "1", "--seconds", "1",
            "--topics", "1", "--threads", "1");
    /** The flags in which the variants of one load differ. */
    private static final List<String> TUNING = List.of("--linger-us", "--batch", "--outstanding");

    private final Map<String, String> flags;
    private final Map<String, Object> settings = new TreeMap<>();
    private final String[] topics;
    private final int outstanding;
    private final byte[][] keys, values;
    private final KafkaProducer<byte[], byte[]> producer;

    private final AtomicLong sent = new AtomicLong();
    // Only the client's I/O thread writes these two.
    private volatile long settled;
    private volatile Exception failure;
    private final Callback settle = (metadata, error) -> {
        if (error != null) failure = error;
        settled++;
    };
    private long[] latencies = new long[1 << 10];
    private int timed;

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var runs = args.length > 0 ? Stream.of(String.join("\t", args)) : input.lines();
        // A new producer throws compiled code away, so a load keeps one for each variant.
        var variants = new HashMap<Map<String, String>, Driver>();
        Map<String, String> lastLoad = Map.of();
        for (String run : (Iterable<String>) runs::iterator) {
            var flags = new HashMap<>(DEFAULTS);
            String[] words = run.split("\t");
            for (int i = 0; i < words.length; i += 2) flags.put(words[i], words[i + 1]);
            double warmup = Double.parseDouble(flags.remove("--warmup"));
            double seconds = Double.parseDouble(flags.remove("--seconds"));
            var load = new HashMap<>(flags);
            load.keySet().removeAll(TUNING);
            if (!load.equals(lastLoad)) {
                variants.values().forEach(driver -> driver.producer.close(Duration.ZERO));
                variants.clear();
            }
            lastLoad = load;
            if (!variants.containsKey(flags)) variants.put(flags, new Driver(flags));
            variants.get(flags).measure(warmup, seconds);
        }
    }

    private Driver(Map<String, String> flags) throws Exception {
        this.flags = flags;
        String topic = flags.get("--topic");
        topics = new String[number("--topics")];
        Arrays.setAll(topics, i -> topics.length == 1 ? topic : topic + "-" + i);
        outstanding = number("--outstanding");
        byte[] payload = Files.readAllBytes(Path.of(flags.get("--payload")));
        keys = slices(payload, 0, KEYS * KEY_SIZE, KEY_SIZE);
        values = slices(payload, KEYS * KEY_SIZE, payload.length, number("--size"));

        settings.put("enable.idempotence", true);
        settings.put("acks", "all");
        settings.put("linger.ms", number("--linger-us") / 1000);
        settings.put("batch.size", number("--batch"));
        settings.put("max.request.size", flags.getOrDefault("--request", "1048576"));
        settings.put("buffer.memory", flags.getOrDefault("--budget", "67108864"));
        settings.put("send.buffer.bytes", -1);
        settings.put("compression.type", flags.get("--compression"));
        settings.put("compression.zstd.level", 1);
        settings.put("enable.metrics.push", false);
        var config = new HashMap<>(settings);
        config.put("bootstrap.servers", flags.get("--bootstrap"));
        if (flags.containsKey("--ca")) {
            config.put("security.protocol", "SSL");
            config.put("ssl.truststore.type", "PEM");
            config.put("ssl.truststore.location", flags.get("--ca"));
        }
        boolean transactional = flags.get("--mode").equals("txn");
        if (transactional) config.put("transactional.id", "compare-java-" + System.nanoTime());
        producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        if (transactional) producer.initTransactions();
        // Metadata comes one topic at a time, which would otherwise use up the warm-up.
        for (String name : topics) producer.partitionsFor(name);
    }

    private void measure(double warmup, double seconds) throws Exception {
        var report = new StringBuilder("{\"warmup_records\": " + warmUp(warmup));
        long jitBefore = compilerCpu(), cpuBefore = processCpu(), start = System.nanoTime();
        report.append(", \"records\": ").append(fill(seconds));
        report.append(", \"seconds\": ").append((System.nanoTime() - start) / 1e9);
        long cpu = processCpu() - cpuBefore, jit = compilerCpu() - jitBefore;
        report.append(", \"cpu_seconds\": ").append((cpu - jit) / 1e9);
        report.append(", \"jit_seconds\": ").append(jit / 1e9);
        report.append(", \"peak_rss_bytes\": ").append(peakRss());
        Arrays.sort(latencies, 0, timed);
        Map.of("p50_us", 500L, "p99_us", 990L, "p999_us", 999L, "max_us", 1000L).forEach((name, perMille) -> {
            int rank = (int) ((timed * perMille + 999) / 1000);
            if (rank > 0) report.append(", \"" + name + "\": " + latencies[rank - 1] / 1e3);
        });
        System.out.printf("%s, \"settings\": \"kafka-clients 4.4.0 on Java %s %s outstanding=%d threads=%d\"}%n",
                report, Runtime.version(), settings, outstanding, number("--threads"));
    }

    /** Goes on for as long as the compiler takes more than 3% of a core. */
    private long warmUp(double seconds) throws Exception {
        long records = 0;
        for (int round = 0; round < MOST_WARMUPS; round++) {
            long jitBefore = compilerCpu();
            records += fill(seconds);
            if (compilerCpu() - jitBefore <= seconds * 1e9 * 0.03) break;
        }
        return records;
    }

    /** Sends for a while, and returns the number of records once all are acknowledged. */
    private long fill(double seconds) throws Exception {
        timed = 0;
        long before = sent.get(), start = System.nanoTime();
        long end = start + (long) (seconds * 1e9);
        switch (flags.get("--mode")) {
            case "flat" -> together(() -> {
                while (System.nanoTime() < end) burst();
            });
            case "single" -> {
                for (long began; (began = System.nanoTime()) < end; time(began)) {
                    producer.send(nextRecord(null), settle).get();
                }
            }
            case "paced" -> {
                long step = 1_000_000_000L / number("--rate");
                for (long planned = start; planned < end; planned += step) sendAt(planned);
            }
            case "txn" -> {
                for (long began; (began = System.nanoTime()) < end; time(began)) transact();
            }
            default -> throw new IllegalArgumentException("unknown mode " + flags.get("--mode"));
        }
        producer.flush();
        awaitSettled(sent.get());
        if (failure != null) throw failure;
        return sent.get() - before;
    }

    private void together(Runnable sender) throws Exception {
        int threads = number("--threads");
        var pool = Executors.newFixedThreadPool(threads);
        try {
            for (var done : pool.invokeAll(Collections.nCopies(threads, Executors.callable(sender)))) done.get();
        } finally {
            pool.shutdown();
        }
    }

    /** A method of its own, so that the JIT compiles it once for all windows. */
    private void burst() {
        int records = Math.min(256, outstanding);
        // Threads claim a burst at a time, so that they seldom meet at the counter.
        long first = sent.getAndAdd(records);
        awaitSettled(first + records - outstanding);
        for (int i = 0; i < records; i++) producer.send(record(first + i, null), settle);
    }

    private void sendAt(long planned) {
        for (long rest; (rest = planned - System.nanoTime()) > 0; ) LockSupport.parkNanos(rest);
        awaitSettled(sent.get() + 1 - outstanding);
        producer.send(nextRecord(null), (metadata, error) -> {
            time(planned);
            settle.onCompletion(metadata, error);
        });
    }

    private void transact() {
        producer.beginTransaction();
        for (int place = 0; place < TXN_RECORDS; place++) {
            producer.send(nextRecord(place % TXN_PARTITIONS), settle);
        }
        if (flags.containsKey("--offsets")) sendOffset(flags.get("--offsets"));
        // Without this, 4.4.0 now and then sends EndTxn ahead of the records, and fails.
        producer.flush();
        producer.commitTransaction();
    }

    @SuppressWarnings("removal") // The other way to a group's metadata is to run a consumer.
    private void sendOffset(String group) {
        var offsets = Map.of(new TopicPartition(topics[0], 0), new OffsetAndMetadata(sent.get()));
        producer.sendOffsetsToTransaction(offsets, new ConsumerGroupMetadata(group));
    }

    private ProducerRecord<byte[], byte[]> nextRecord(Integer partition) {
        return record(sent.getAndIncrement(), partition);
    }

    private ProducerRecord<byte[], byte[]> record(long index, Integer partition) {
        String topic = topics[(int) (index % topics.length)];
        return new ProducerRecord<>(
                topic, partition, keys[(int) (index % KEYS)], values[(int) (index % values.length)]);
    }

    private void awaitSettled(long records) {
        while (settled < records) LockSupport.parkNanos(500_000);
    }

    private void time(long since) {
        if (timed == latencies.length) latencies = Arrays.copyOf(latencies, 2 * timed);
        latencies[timed++] = System.nanoTime() - since;
    }

    private int number(String flag) {
        return Integer.parseInt(flags.get(flag));
    }

    private static byte[][] slices(byte[] bytes, int from, int to, int size) {
        var slices = new byte[(to - from) / size][];
        Arrays.setAll(slices, i -> Arrays.copyOfRange(bytes, from + i * size, from + (i + 1) * size));
        return slices;
    }

    private static long processCpu() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    /** The CPU time of the JIT's threads, which a long-running client no longer pays. */
    private static long compilerCpu() throws Exception {
        long nanos = 0;
        for (File task : new File("/proc/self/task").listFiles()) {
            try {
                if (!Files.readString(task.toPath().resolve("comm")).contains("Compiler")) continue;
            } catch (IOException threadHasEnded) {
                continue;
            }
            nanos += Long.parseLong(Files.readString(task.toPath().resolve("schedstat")).split(" ")[0]);
        }
        return nanos;
    }

    private static long peakRss() throws Exception {
        String status = Files.readString(Path.of("/proc/self/status"));
        return Long.parseLong(status.split("VmHWM:\\s*")[1].split(" ")[0]) << 10;
    }
}
