"""The node, with another in the same process, and with no discovery beyond it."""

import importlib
import json
import time
from pathlib import Path

import pytest

rclpy = pytest.importorskip("rclpy", reason="ROS 2 is not installed")
ROOT = Path(__file__).parents[2]


def test_a_task_is_decided_and_its_outcome_counted(monkeypatch, tmp_path):
    from rclpy.executors import SingleThreadedExecutor
    from std_msgs.msg import String

    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF")
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))
    monkeypatch.syspath_prepend(ROOT / "examples" / "ros2")
    rclpy.init(args=["--ros-args", "-p", f"model:={ROOT}/tests/stored/1/foresight.safetensors"])
    try:
        node, car = importlib.import_module("offload_node").Offloading(), rclpy.create_node("car")
        executor, answers = SingleThreadedExecutor(), []
        executor.add_node(node)
        executor.add_node(car)
        car.create_subscription(String, "decisions", answers.append, 9)
        topics = {t: car.create_publisher(String, t, 9) for t in ("telemetry", "tasks", "outcomes")}

        def send(topic, text, until):
            topics[topic].publish(String(data=text))
            give_up_s = time.monotonic() + 30
            while not until() and time.monotonic() < give_up_s:
                executor.spin_once(0.1)
            assert until()

        application = next(iter(node.client.model.metadata["layout"]["applications"]))
        send("telemetry", '{"rain": 1}', lambda: node.client.counters["unknown_telemetry"])
        send("tasks", "not JSON", lambda: True)
        send("tasks", json.dumps({"id": 7, "application": application}), lambda: answers)
        answer = json.loads(answers[0].data)
        assert (answer["id"], answer["option"] in node.client.options) == (7, True)
        send("outcomes", '{"id": 7, "failed": true}', lambda: node.client.counters["missed"])
    finally:
        rclpy.shutdown()
