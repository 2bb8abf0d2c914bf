"""Speed and memory, beside R. docs/performance.md describes the method."""
