"""The page and the metrics, with held jobs and with shared and drained cards."""

from harness.queue import Queue
from harness.web import WEB, Browser, wait_for_metrics


def test_a_drained_card_is_not_free_and_a_shared_one_counts_once():
    with Browser() as browser, Queue() as queue:
        queue.rehearse(gpus=4, top={"web": WEB},
                       inventory=[{"hosts": "node", "cpus": 4, "gpu_memory": "80G"}])
        queue.start_daemon()
        queue.hold("--gpu-mem=20G", "--array=1-3")
        queue.submit("--hold", "true")
        queue.freshet("drain", "--gpu", 3)

        browser.open()
        browser.wait_for_text("#gpus-used", "1 of 4")
        browser.wait_for_text(".device.held", "f1_1", "2 more")
        browser.wait_for_text(".job", "f2", "held")
        assert [text.split()[-1] for text in browser.texts(".device:not(.held)")] == [
            "free", "free", "drained"]
        wait_for_metrics({"queue_gpus_in_use": 1, "queue_running_jobs": 3, "queue_pending_jobs": 1})

        queue.freshet("drain")
        browser.wait_for_text(".device.held", "drained")
        assert "free" not in browser.text("#gpus")
