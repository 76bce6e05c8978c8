// Runs franz-go's fake cluster, which shares no code with Kafka or with kring, until its input closes.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	// Java's admin client cannot read its answer to CreateTopics.
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(7, "wide"), kfake.SeedTopics(1, "narrow"))
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	fmt.Println(strings.Join(cluster.ListenAddrs(), ","))
	_, _ = io.Copy(io.Discard, os.Stdin)
}
