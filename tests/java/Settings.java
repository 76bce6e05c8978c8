import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.config.types.Password;
import org.apache.kafka.common.security.JaasContext;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Utils;

/** A properties file, as Apache's producer reads it. */
class Settings {
    /** The serializers are given as a program would give them, unless the file has its own. */
    static ProducerConfig load(String file) throws IOException {
        var properties = new Properties();
        properties.load(new ByteArrayInputStream(file.getBytes(ISO_8859_1)));
        properties.putIfAbsent("key.serializer", ByteArraySerializer.class);
        properties.putIfAbsent("value.serializer", ByteArraySerializer.class);
        return new ProducerConfig(properties);
    }

    /** Each setting as text, the brokers as they are dialled, and each JAAS option after "jaas.". */
    static Map<String, String> effective(String file) throws IOException {
        var config = load(file);
        var settings = new HashMap<String, String>();
        config.values().forEach((key, value) -> settings.put(key, value instanceof Password ? "" : String.valueOf(value)));
        settings.put("bootstrap.servers", String.join(",", config.getList("bootstrap.servers").stream()
                .map(entry -> Utils.formatAddress(Utils.getHost(entry), Utils.getPort(entry))).toList()));
        if (config.getString("security.protocol").toUpperCase().startsWith("SASL")) {
            JaasContext.loadClientContext(config.values()).configurationEntries().get(0).getOptions()
                    .forEach((name, value) -> settings.put("jaas." + name, value.toString()));
        }
        return settings;
    }
}
