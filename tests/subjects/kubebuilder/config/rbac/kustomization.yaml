resources: [role.yaml, leader_election_role.yaml]
