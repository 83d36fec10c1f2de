"""When the reference stack restarts an OpenBao member. The servers' answers are made up."""

import unittest
from unittest.mock import patch

import liveness
from clients import Json

LEADER: Json = {"leader_address": "http://a", "is_self": True}
FOLLOWER: Json = {"leader_address": "http://a", "is_self": False}
LEADERLESS: Json = {"leader_address": "", "is_self": False}


def is_restarted(own: Json | None, *others: Json | None) -> bool:
    """A server that is None does not answer. With no others, their name does not resolve."""
    members = {f"member-{index}": answer for index, answer in enumerate(others)}

    def bao(host: str, path: str, timeout: float) -> Json:
        answer = own if host == "127.0.0.1" else members[host]
        if answer is None:
            raise TimeoutError
        return answer

    def lookup(name: str) -> tuple[str, list[str], list[str]]:
        if not members:
            raise OSError
        return name, [], list(members)

    with patch("liveness.bao", bao), patch("socket.gethostbyname_ex", lookup):
        return liveness.is_left_out()


class Liveness(unittest.TestCase):
    def test_a_member_that_ignores_a_leader_within_reach_is_restarted(self) -> None:
        self.assertTrue(is_restarted(LEADERLESS, None, LEADER))

    def test_a_member_that_is_cut_off_or_in_an_election_is_left_alone(self) -> None:
        self.assertFalse(is_restarted(LEADERLESS))
        self.assertFalse(is_restarted(LEADERLESS, None, None))
        self.assertFalse(is_restarted(LEADERLESS, LEADERLESS, FOLLOWER))

    def test_a_member_that_follows_or_is_sealed_is_left_alone(self) -> None:
        self.assertFalse(is_restarted(FOLLOWER, LEADER))
        self.assertFalse(is_restarted(None, LEADER))
