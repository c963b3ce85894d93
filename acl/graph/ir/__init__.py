"""What a network is traced into: symbols, each a typed record of one primitive. It imports only `acl.core`."""
