import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.kafka.common.metrics.KafkaMetric;
import org.apache.kafka.common.metrics.MetricsReporter;
import org.apache.kafka.server.telemetry.ClientTelemetry;
import org.apache.kafka.server.telemetry.ClientTelemetryPayload;
import org.apache.kafka.server.telemetry.ClientTelemetryReceiver;
import org.apache.kafka.shaded.io.opentelemetry.proto.common.v1.KeyValue;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.Metric;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.MetricsData;

/** A broker's plug-in for client metrics (KIP-714). It writes a line for each point that is pushed. */
@SuppressWarnings("removal")
public class Receiver implements MetricsReporter, ClientTelemetry {
    private Path file;

    @Override
    public void configure(Map<String, ?> properties) {
        file = Path.of(properties.get("receiver.file").toString());
    }

    @Override
    public ClientTelemetryReceiver clientReceiver() {
        return (context, payload) -> {
            try {
                String lines = describe(context.clientId(), payload);
                Files.writeString(file, lines, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        };
    }

    static String describe(String clientId, ClientTelemetryPayload payload) throws IOException {
        var lines = new StringBuilder();
        for (var resource : MetricsData.parseFrom(payload.data()).getResourceMetricsList()) {
            for (var scope : resource.getScopeMetricsList()) {
                for (Metric metric : scope.getMetricsList()) {
                    var sum = metric.getSum();
                    var points = metric.hasSum() ? sum.getDataPointsList() : metric.getGauge().getDataPointsList();
                    for (var point : points) {
                        lines.append(String.join(
                                " ",
                                clientId,
                                payload.clientInstanceId().toString(),
                                payload.isTerminating() ? "last" : "periodic",
                                labels(resource.getResource().getAttributesList()),
                                metric.getName(),
                                labels(point.getAttributesList()),
                                metric.hasSum() ? sum.getAggregationTemporality().name() : "GAUGE",
                                Long.toString(point.getTimeUnixNano() / 1_000_000),
                                (point.hasAsDouble() ? point.getAsDouble() : "none") + "\n"));
                    }
                }
            }
        }
        return lines.toString();
    }

    static String labels(List<KeyValue> all) {
        return all.stream()
                .map(label -> label.getKey() + "=" + label.getValue().getStringValue())
                .collect(Collectors.joining(",", "{", "}"));
    }

    @Override
    public void init(List<KafkaMetric> metrics) {}

    @Override
    public void metricChange(KafkaMetric metric) {}

    @Override
    public void metricRemoval(KafkaMetric metric) {}

    @Override
    public void close() {}
}
