# /etc/freshet/freshet.yaml for a GPU server that several people share, under freshet-queue.service.
user: freshet
queue:
  multi_user: true
  order: fair
