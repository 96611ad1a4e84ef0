"""A ROS 2 node that decides where each task goes. It needs rclpy, std_msgs and offramp-runtime.

    python offload_node.py --ros-args -p model:=policy.safetensors

Every message is a std_msgs/String of JSON, so that no package has to be built:

    telemetry   in    a broadcast
    tasks       in    {"id": 7, ...}, with any arguments of Client.choose
    decisions   out   {"id": 7, "option": "edge-0", "trouble": null}
    outcomes    in    {"id": 7, "failed": false}
"""

import json
from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_msgs.msg import String

from offramp.runtime import Client, Decision


class Offloading(Node):
    def __init__(self) -> None:
        super().__init__("offloading")
        model = self.declare_parameter("model", "policy.safetensors").value
        fallback = self.declare_parameter("fallback", "").value or None
        # The node's clock is the bag's or the simulator's under use_sim_time.
        clock = self.get_clock()
        self.client = Client(model, fallback=fallback, clock=lambda: clock.now().nanoseconds / 1e9)
        self._under_way: dict[object, Decision] = {}
        self._decisions = self.create_publisher(String, "decisions", 100)
        self.create_subscription(String, "telemetry", lambda text: self.client.hear(text.data), 1)
        self.create_subscription(String, "tasks", self._guarded(self._choose), 100)
        self.create_subscription(String, "outcomes", self._guarded(self._report), 100)
        self.create_timer(10, self._forget_ended)

    def _guarded(self, handle):
        def callback(text: String) -> None:
            try:
                handle(**json.loads(text.data))
            except (TypeError, ValueError) as error:
                self.get_logger().warning(f"Ignored {text.data:.80}: {error}")

        return callback

    def _choose(self, id: object, **task: object) -> None:
        self._under_way[id] = decision = self.client.choose(**task)
        answer = {"id": id, "option": decision.option, "trouble": decision.trouble}
        self._decisions.publish(String(data=json.dumps(answer)))

    def _report(self, id: object, failed: bool = False) -> None:
        self.client.report(self._under_way.pop(id, None), failed=failed)

    def _forget_ended(self) -> None:
        pairs = self._under_way.items()
        self._under_way = {id: one for id, one in pairs if one.option and one.success is None}


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Offloading())
